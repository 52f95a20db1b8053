// Leads a click on the condition map to the place that was meant, and prints a work order.
const MOUSE_PX = 4;
const FINGER_PX = 10;

for (const link of document.querySelectorAll(".condition a.pick")) {
  const { fromM, toM, since, until } = link.closest(".condition").dataset;
  const address = new URL(link.getAttribute("href"), location.origin + location.pathname);
  // The link's address is changed as the pointer goes down, so that opening it in a new tab works too.
  link.addEventListener("pointerdown", (event) => {
    const box = link.querySelector("rect").getBoundingClientRect();
    const reach = event.pointerType === "mouse" ? MOUSE_PX : FINGER_PX;
    const place = (px) => (+fromM + ((toM - fromM) * (event.clientX + px - box.left)) / box.width).toFixed(1);
    const time = (px) => Math.round(until - ((until - since) * (event.clientY + px - box.top)) / box.height);
    const query = new URLSearchParams(address.search);
    const covered = { from: place(-reach), to: place(reach), after: time(reach), before: time(-reach) };
    for (const [name, value] of Object.entries(covered)) query.set(name, value);
    link.setAttribute("href", `pick?${query}`);
  });
}

document.getElementById("print")?.addEventListener("click", () => print());
