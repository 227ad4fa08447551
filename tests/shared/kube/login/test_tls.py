import pytest

from tests.shared.kube.login.certificates import INTERMEDIATE, ROOT, Certificate, encoded

AUTHORITY = "certificate-authority-data"


@pytest.mark.parametrize(
    "cluster",
    [
        {"tls-server-name": "old.test", AUTHORITY: encoded(ROOT.pem)},
        {"tls-server-name": "below.test", AUTHORITY: encoded(INTERMEDIATE.pem)},
        {"tls-server-name": "old.test", AUTHORITY: encoded(f"# Zürich\n{INTERMEDIATE.pem}{ROOT.pem}")},
        {"insecure-skip-tls-verify": True, AUTHORITY: None},
    ],
    ids=["no optional extensions", "not a root", "a bundle with comments", "unverified"],
)
def test_a_server_that_kubectl_trusts_is_trusted(desk, cluster):
    desk.write(cluster=cluster)
    assert desk.agreed() == "admin"


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [
        ({AUTHORITY: None}, "is not trusted"),
        ({AUTHORITY: encoded(ROOT.pem)}, "is not trusted"),
        ({"tls-server-name": "other.test"}, "mismatch"),
        ({AUTHORITY: encoded("text")}, "not a certificate in PEM"),
        ({"insecure-skip-tls-verify": True}, "exclude each other"),
        ({"insecure-skip-tls-verify": "false", AUTHORITY: None}, "valid boolean"),
    ],
)
def test_a_server_that_kubectl_distrusts_is_refused_with_the_cause(desk, cluster, cause):
    desk.write(cluster=cluster)
    assert cause in desk.both_refuse()


def test_a_client_certificate_is_read_from_beside_the_kubeconfig(desk):
    Certificate("cleo", ROOT).save(desk.folder / "cleo")
    desk.write({"client-certificate": "cleo.crt", "client-key": "cleo.key"})
    assert desk.agreed() == "cleo"
