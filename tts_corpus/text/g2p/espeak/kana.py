"""The Japanese particles は and へ, which are said as わ and え, though espeak reads them as written.

Without a dictionary this is a guess. Inside a run of kana, は is far more often the particle than not.
"""

import re

_HA_IN_A_WORD = (
    r"(?<=[おごをが])は|(?<=や)はり|(?<=も)はや|^はは|(?<=の)はは|は(?:[んっー]|"
    r"な[しすせがをのび]|じ[めま]|たら[かきくけい]|し[らりるっ]|や[いく]|ず)"
)
_TOPIC = re.compile(rf"({_HA_IN_A_WORD})|(?<=\w)は|^は$")
_DIRECTION = re.compile(r"(?<=\w)へ(?=$|[のとはも]|い[かきくこっ]|かえ|むか|き[たてま]|くる|ようこそ)|^へ$")


def with_particles_as_said(word: str) -> str:
    word = _DIRECTION.sub("え", word)
    return _TOPIC.sub(lambda found: found[1] or "わ", word)
