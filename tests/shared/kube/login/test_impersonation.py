import pytest

from trimtab.kube import ApiError

ANN, BOB = "system:serviceaccount:default:ann", "system:serviceaccount:default:bob"


def test_every_part_of_an_impersonation_is_obeyed(desk):
    extra = {"example.test/team a": ["x", "y"]}
    parts = {"as": "reader", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra}
    desk.write({"token": desk.plane.token, **parts})
    assert desk.agreed() == "reader"
    assert desk.user_of(desk.connect())["extra"] == extra


def test_a_blank_user_does_not_become_the_admin_underneath(desk):
    desk.write({"token": desk.plane.token, "as": " "})
    assert "not blank" in desk.refusal()


def test_acting_as_another_takes_no_group_along(desk):
    desk.write({"token": desk.plane.token, "as": "boss", "as-uid": "7", "as-groups": ["system:masters"]})
    user = desk.user_of(desk.connect().acting_as("tenant"))
    assert user == {"username": "tenant", "groups": ["system:authenticated"]}


def test_acting_as_another_needs_the_right_of_the_impersonated_user(desk):
    rule = "--verb=impersonate", "--resource=serviceaccounts", "--resource-name=ann"
    desk.plane.kubectl("create", "role", "be-ann", *rule)
    desk.plane.kubectl("create", "rolebinding", "be-ann", "--role=be-ann", "--user=deputy")
    desk.write({"token": desk.plane.token, "as": "deputy"})
    client = desk.connect()
    assert desk.name_of(client.acting_as(ANN)) == "ann"
    for other in (BOB, "admin"):
        with pytest.raises(ApiError, match="403"):
            desk.user_of(client.acting_as(other))
