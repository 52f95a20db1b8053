"""Recognises the words that people write for kinds of defect, asset and structure."""

import json
import re
from collections.abc import Iterable

from slabwatch.errors import SlabwatchError
from slabwatch.site.config import ROLES, Site
from slabwatch.tables.reader import fold

OTHER_NAMES = {
    "crevice": "debonding separation delamination 离缝 離縫 缝隙 縫隙",
    "cracking": "crack 裂纹 裂紋 裂缝 裂縫 开裂 開裂",
    "bulge": "bulging arching arch 上拱 鼓包 拱起 隆起 胀板 脹板",
    "beam_gap": "梁缝 梁縫 樑縫",
    "spalling": "spall chipping 掉块 掉塊 缺损 缺損 破损 破損 剥落 剝落",
    "void": "voiding 脱空 脫空 空洞 吊空 空吊",
    "mud_pumping": "pumping 翻浆 翻漿 冒浆 冒漿 翻浆冒泥 翻漿冒泥 噴泥",
    "settlement": "subsidence 沉降 下沉",
    "corrugation": "railcorrugation 波磨 钢轨波磨 鋼軌波磨",
    "switch": "turnout 道岔",
    "highway_below": "highwaysbelow 下穿公路 公路下穿 下方公路",
    "expansion_joint": "railexpansionjoint 伸缩调节器 伸縮調節器 钢轨伸缩调节器 鋼軌伸縮調節器",
    "tunnel": "隧道",
    "viaduct": "bridge 桥 橋 桥梁 橋梁 橋樑 高架 高架桥 高架橋 大桥 大橋 特大桥 特大橋",
    "station": "车站 車站",
}
"""The trade's other words for each built-in kind, separated by spaces."""
_QUALIFIERS = re.compile(
    "^(?:trackslab|slab|ca|mortar|interlayer|layer|concrete|longitudinal|transverse"
    "|[轨軌]道板|道床板?|底座板?|支承[层層]|[砂沙][浆漿]|自密[实實]|混凝土|[层層][间間]?|路基|[纵縱横橫]向|板[角端边邊])+"
)
"""The layers and directions that may precede the word for a defect, as in 砂浆层离缝 or "slab crack"."""


class Kinds:
    """Turns a person's word into one of the site's kinds, whatever its case, spacing or plural."""

    def __init__(self, site: Site) -> None:
        self._site = site
        # Later entries win, so a site's own word is never taken for the trade's word for something else.
        words = [(name, kind) for kind, names in OTHER_NAMES.items() for name in (*names.split(), kind)]
        words += [(word, word if role in ROLES else role) for word, role in site.roles.items()]
        self.words = [word for word, _ in words]
        self._known = {fold(word) + ending: kind for ending in ("es", "s", "") for word, kind in words}

    def find(self, word: str) -> str | None:
        """Return the kind that a word means, or None if it is unknown."""
        if word.startswith("#"):  # a spreadsheet's error
            return None
        return self._known.get(fold(word)) or self._known.get(_QUALIFIERS.sub("", fold(word)))

    def of_a_case(self, word: str) -> str:
        """Return the kind of defect or asset that a person gives for a case, and refuse any other word."""
        possible = [kind for kind, role in self._site.kinds.items() if role != "structure"]
        if (kind := self.find(word)) not in possible:
            cause = f"unknown kind {word[:40]!r}" if word.strip() else "say what it is with --kind"
            raise SlabwatchError(
                f"{cause}; expected {', '.join(possible)}, or a word from `roles` in site.yaml"
            )
        return str(kind)

    def explain(self, unknown: Iterable[str]) -> str:
        """Say what kinds there are, and give the line of site.yaml that would add the unknown words."""
        roles = self._site.roles | dict.fromkeys(unknown, "defect")
        return (
            f"expected {', '.join(self._site.kinds)}. To add your own words, paste this into site.yaml in"
            " place of any `roles`, and change defect to asset, structure or a known kind where that fits:"
            f" roles: {json.dumps(roles, ensure_ascii=False)}"
        )
