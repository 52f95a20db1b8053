"""A site with one arch, for tests of the geometry commands."""

from dataclasses import replace

from geometry_batch.training.planted_arches import PlantedArch, plant
from slabwatch.cases.case import Case
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.store.cases import Change, announce
from slabwatch.store.database import Store

AT_M = 101_500


class Line:
    """A site whose one arch is as large as each inspection says."""

    def __init__(self, cli, save, pair, config):
        self.cli, self.save, self.pair, self.config = cli, save, pair, config
        self.winter = save("winter.csv", pair.winter)

    def run(self, *words):
        return self.cli(*words, "-c", self.config)

    def file(self, name, growth_mm, rows=slice(None)):
        level_mm = plant(self.pair.summer.level_mm, self.pair.true_m, [PlantedArch(AT_M, growth_mm, 7)])
        return self.save(name, replace(self.pair.summer, level_mm=level_mm), rows)

    def inspect(self, date, growth_mm, rows=slice(None)):
        return self.run(
            "geometry", "detect", self.winter, self.file(f"{date}.csv", growth_mm, rows), "--json"
        ).json

    def cases(self):
        return self.run("alerts", "list", "--all", "--json").json

    def record(self, index=0):
        (shown,) = self.run("alerts", "show", self.cases()[index]["id"], "--json").json
        return [line["change"] for line in shown["record"]]

    def raise_from_fibre(self, name, chainage_m, mapped=True):
        case = Case(
            name, "site", "das", "unknown", 2e9, 2e9, chainage_m, None, None, 2, mapped, "", fibre_m=1
        )
        with Store(self.config.parent / "state") as store, store.transaction():
            announce(store, case, Change(name, 2e9, "raised", None, ""), False, SiteTerms())
