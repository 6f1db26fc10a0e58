from dataclasses import field, replace

from talaria.core.classes import serviceclass, valueclass


@valueclass
class Login:
    name: str
    password: str = field(default="", repr=False)


@valueclass
class Lookalike:
    name: str
    password: str = ""


def test_values_are_compared_by_their_class_and_fields():
    assert {Login("a", "x"), replace(Login("a"), password="x")} == {Login("a", "x")}
    assert Login("a", "x") not in (Login("a", "y"), Lookalike("a", "x"), ("a", "x"))
    assert repr(Login("a", "x")) == "Login(name='a')"


def test_two_services_are_never_the_same():
    @serviceclass
    class Counter:
        seen: list = field(default_factory=list)

    assert len({Counter(), Counter()}) == 2
