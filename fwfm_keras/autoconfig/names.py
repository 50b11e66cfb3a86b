"""What a column's name says. It is asked only about things that the values cannot show."""

import re

_ID = r"( ?(id|ids|idx|key|uuid|guid|hash|token|no|number))?$"

# Something that happens once, and has a few rows.
OCCASION = (
    r"\b(session|sess|request|req|auction|impression|imp|slate|display|page ?view|pv|visit|basket"
    rf"|cart|order|transaction|trace){_ID}|\b(query|search|srch|bid|q) ?id$"
)
# Something that comes again, and that the model should remember.
ENTITY = (
    r"\b(u|user|customer|client|member|visitor|account|reviewer|device|cookie|ip|i|item|product"
    rf"|sku|asin|movie|film|video|book|song|track|article|ad|creative|campaign){_ID}"
)
ID = (
    rf"{ENTITY}|{OCCASION}|(\b|user|item)(id|uid|uuid|key|code|zip|postcode|no|hash|type|category)$"
)
ID_SUFFIX = r"(id|ids|idx|key|hash|token|no|number|code|type|category)$"
# The last word of `days_since_last_visit` or `clicks_per_user` does not make it an id.
MEASURE = (
    r"\b(since|per|until)\b"
    r"|\b(time|days|hours|minutes|mins|seconds|secs|ms) (in|on|to|from|after|before)\b"
)
VERSION = r"\b(version|ver|release|build|firmware|sdk|os)( (no|number|name))?$"
AMOUNT = (
    r"^(n|num|number|count|total) |\b(count|cnt|num|total|price|amount|cost|spend|revenue|income"
    r"|salary|bid|age|years?|days|hours|minutes|seconds|duration|length|views|visits|clicks)\b"
    r"|\b(balance|points|shares|likes|opens|purchases|orders|followers|quantity|qty|distance)\b"
)
OUTCOME = (
    r"^(is |has |was )?(click(ed)?|conver(sion|ted)|purchased?|bought|book(ed|ing)|install"
    r"|(dis)?liked?|label|target)( ?\d| flag| bool| label)?$"
)
SAMPLE_WEIGHT = r"^(sample|sampling|instance|row|example|importance) ?(weight|wt)s?$"
WEIGHT = rf"{SAMPLE_WEIGHT}|\b(weight|wt|wgt|w)s?$"
STORED_INDEX = r"^(unnamed \d+|index level \d+|level 0)$"
TIME_ID = r"\b(date|day|time) ?(id|key)$"
TIME = r"\b(time|timestamp|datetime|ts|dt|ds|date|day|week|hour|period|step|epoch|at|when)\b"
EVENT = r"\b(event|log|logged|request|impression|shown|served|timestamp|ts)\b"
# A time that describes a user, an item or a booking.
OTHER_TIME = (
    r"birth|\b(dob|born|sign ?up|signed|regist|join|install|releas|publi|launch|upload|expir"
    r"|first|last|prev|since|until|updat|modif|check ?(in|out)|arriv|depart|deliver|due\b|end\b)"
    r"|\b(account|customer|member)\b|\b(user|item|product|ad|campaign) (creat|start)"
)
ITEM = rf"\b(item|product|sku|asin|movie|film|video|book|song|track|article|ad|creative){_ID}"
HISTORY = r"\b(hist|history|recent|past|previous|clicked|viewed|watched|bought|seq|sequence)\b"
POSITION = r"^((ad|item|display|list|result|slot) ?)?(position|pos|slot|rank)( (id|idx|index))?$"
# The columns of an aggregated log: its trials, a label as a count or a rate, and other results.
TRIALS = r"^((n|num|total) ?)?(impressions?|imprs?|imps?|trials|views|shown|shows|sent)( count)?$"
COUNT = r"\b(clicks?|conversions?|installs|successes|hits|taps|opens|purchases|orders|likes)\b"
RATE = r"\b(ctr|cvr|rate)$"
METRIC = (
    r"^((n|num|total|avg|average) ?)?(clicks|conversions?|installs|purchases|orders|cost|spend"
    r"|revenue|reach|frequency|ctr|cvr|e?cp[acim]|roas|(click|click through|conversion) rate)$"
)


def is_named(name: str, pattern: str) -> bool:
    return bool(re.search(pattern, words_of(name)))


def words_of(name: str) -> str:
    """Returns the words of a name in lower case, whether it is `userId` or `USER_ID`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().strip()
