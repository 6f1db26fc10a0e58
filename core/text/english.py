"""English stop words, irregular forms and date words for search."""

import re

STOP_WORDS = frozenset(
    """
    a about above after again all also am an and any are aren as at be because been before being
    both but by can could couldn d did didn do does doesn doing don during each either for from had
    hadn has hasn have haven having he her here hers herself him himself his how i if in into is
    isn it its itself just ll m many me might more most much must my myself no nor not of off on
    once only or other our ours out over own re s same shall she should shouldn so some such t than
    that the their theirs them themselves then there these they this those through to too under
    until up us ve very was wasn we were weren what when where whether which while who whom whose
    why will with would wouldn you your yours yourself
    """.split()
)

QUESTION_WORDS = frozenset(
    """
    describe described discuss discussed kind kinds likely mention mentioned said say says sort
    talk talked tell told type types
    """.split()
)
"""Words that are common in questions and rare in their answers."""

_IRREGULAR = """
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought
    catch:caught child:children choose:chose,chosen come:came draw:drew,drawn drink:drank
    drive:drove,driven eat:ate,eaten fall:fell,fallen feed:fed feel:felt fight:fought find:found
    fly:flew,flown foot:feet forget:forgot,forgotten get:got,gotten give:gave,given go:went,gone
    grow:grew,grown hear:heard hide:hid,hidden hold:held keep:kept know:knew,known lead:led
    learn:learnt lend:lent lose:lost make:made man:men mean:meant meet:met pay:paid ride:rode,ridden
    run:ran say:said see:saw,seen sell:sold send:sent shoot:shot sing:sang,sung sit:sat sleep:slept
    speak:spoke,spoken spend:spent stand:stood steal:stole,stolen swim:swam take:took,taken
    teach:taught tell:told think:thought throw:threw,thrown tooth:teeth understand:understood
    wake:woke wear:wore,worn win:won woman:women write:wrote,written
"""
BASE_FORMS = {
    form: entry.partition(":")[0]
    for entry in _IRREGULAR.split()
    for form in entry.partition(":")[2].split(",")
}

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

ASKS_WHEN = re.compile(r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:year|month|day|date|time)\b")
ASKS_NAME = re.compile(
    r"\b(?:which|whom?|where|named|called|favou?rite|series|(?:cit|countr|compan)(?:y|ies)"
    r"|(?:name|title|place|location|state|town|brand|book|movie|film|song|band|game)s?)\b"
)
MENTIONS_TIME = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|weekend|(?:19|20)\d\d"
    r"|(?:last|next|this|past) (?:\w+ )?(?:night|week|month|year|summer|winter|spring|fall|autumn)"
    rf"|days|weeks|months|years|{'|'.join(m for m in (*MONTHS, *WEEKDAYS) if m != 'may')})\b"
)
FIRST_PERSON = re.compile(r"\b(?:i|my|me|we|our)\b")
NAMES = re.compile(r'[a-z] [A-Z][a-z]|["“]')
