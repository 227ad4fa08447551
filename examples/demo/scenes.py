"""The ways in which the demo breaks the shop. Each scene starts from where the one before left it."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from deploy.generate import helm_binary
from examples.demo.stage import Stage
from trimtab import diff, names
from trimtab.fields.objects import Object, annotations_of, dig
from trimtab_cli.sandbox.errors import SandboxError

SHOP = Path(__file__).parents[1] / "shop"
WORKLOADS = ("deployment/web", "statefulset/cart", "daemonset/probe")


def apply_the_shop(stage: Stage) -> None:
    """Apply the shop as one Render"""
    stage.tell("$ trimtab wrap shop -f examples/shop | kubectl apply -f -")
    stage.render = json.loads(_trimtab("wrap", "shop", "-f", str(SHOP), "-o", "json"))
    stage.apply()
    stage.expect("Ready", lambda: _ready(stage), "True")
    predicted = _item(stage.get("render/shop")["spec"]["normalized"], "Deployment", "web")["spec"]
    stored = stage.get("deployment/web")["spec"]
    stage.expect_now(
        "the stored Deployment's spec equals the predicted one", not diff(stored, predicted), True
    )


def rest(stage: Stage) -> None:
    """At rest, nothing is written"""
    stage.settle()
    stage.expect_now("requests in the API server's audit log", len(stage.listen()), 0)
    before, leader, requests = _generations(stage), _leader(stage), stage.requests()
    stage.tell("The Render is applied again, and the controller is restarted.")
    stage.apply()
    stage.controller.process.stop()
    stage.controller.process.start()
    stage.expect("the new process leads", lambda: _leader(stage) not in (None, "", leader), True)
    stage.settle()
    stage.expect_now("writes", len(requests.writes()), 0)
    stage.expect_now("generations gained", _gained(stage, before), [0, 0, 0])


def restart(stage: Stage) -> None:
    """A restart sticks"""
    stage.run(f"rollout restart {' '.join(WORKLOADS)}")
    for name in WORKLOADS:
        stage.kubectl("rollout", "status", name, "--timeout=90s")
    stage.settle()
    stamped = [name for name in WORKLOADS if _restart_stamp(stage.get(name))]
    stage.expect_now("still restarted", ", ".join(stamped), ", ".join(WORKLOADS))
    before = _revisions(stage)
    stage.run(f"annotate render/shop {names.RESTARTED_AT}=2026-01-05T10:00:00Z")
    stage.expect("Ready", lambda: _ready(stage), "True")
    stage.settle()
    stage.expect_now("rollouts of the three workloads", _revisions(stage) - before, 3)


def hand_edit(stage: Stage) -> None:
    """A hand edit is reverted, and someone else's annotation stays"""
    stage.run("annotate deployment/web example.com/team=checkout")
    stage.run("set env deployment/web DEBUG=1")
    stage.expect(
        "env", lambda: ", ".join(each["name"] for each in _pod(stage)["containers"][0]["env"]), "CART_URL"
    )
    stage.expect(
        "blamed on",
        lambda: _entry(stage, "Deployment", "web")["lastRepair"]["drift"][0]["manager"],
        "kubectl-set",
    )
    stage.expect_now("team", annotations_of(stage.get("deployment/web")).get("example.com/team"), "checkout")


def deletion(stage: Stage) -> None:
    """A deleted child returns"""
    uid = stage.get("service/web")["metadata"]["uid"]
    stage.run("delete service/web")
    stage.expect("a new Service exists", lambda: stage.get("service/web")["metadata"]["uid"] != uid, True)


def pull_secret(stage: Stage) -> None:
    """Every field counts, imagePullSecrets too"""
    stage.expect("Ready", lambda: _ready(stage), "True")
    before = _revisions(stage)
    stage.tell("The Render's Deployment gains a pull secret.")
    web = _item(stage.render["spec"]["resources"], "Deployment", "web")
    web["spec"]["template"]["spec"]["imagePullSecrets"] = [{"name": "registry"}]
    stage.apply()
    stage.expect("pull secret", lambda: _pod(stage)["imagePullSecrets"][0]["name"], "registry")
    stage.expect("rollouts", lambda: _revisions(stage) - before, 1)


def prune(stage: Stage) -> None:
    """A dropped child is pruned"""
    stage.tell("The Render drops its DaemonSet.")
    resources = stage.render["spec"]["resources"]
    resources.remove(_item(resources, "DaemonSet", "probe"))
    stage.apply()
    stage.expect("daemonset/probe", lambda: stage.get("daemonset/probe")["kind"], "absent")


def migration(stage: Stage) -> None:
    """A failed migration holds the release"""
    stage.expect("Ready", lambda: _ready(stage), "True")
    image, resources = _image(stage), stage.render["spec"]["resources"]
    stage.tell("The Render gains a Job in wave -1 that fails, and a new image for its Deployment.")
    pod = {"restartPolicy": "Never", "containers": [{"name": "migrate", "image": "shop/migrate:2"}]}
    template = {"metadata": {"annotations": {"sandbox.trimtab.dev/pod": "Failed"}}, "spec": pod}
    metadata = {"name": "migrate", "annotations": {names.WAVE: "-1"}}
    spec = {"backoffLimit": 0, "template": template}
    resources.append({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    _item(resources, "Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["image"] = "shop/web:2"
    stage.apply()
    stage.expect("the Job", lambda: _entry(stage, "Job", "migrate")["state"], names.State.FAILED)
    stage.tell(f"Deployment/web: {_entry(stage, 'Deployment', 'web')['message']}")
    stage.expect_now("its image", _image(stage), image)


def rollback(stage: Stage) -> None:
    """A rollback returns to the last release that was Ready"""
    stage.tell("$ trimtab rollback shop")
    stage.tell(
        _trimtab(
            "rollback", "shop", "-n", stage.namespace, "--kubeconfig", str(stage.plane.kubeconfig)
        ).strip()
    )
    stage.expect("Ready", lambda: _ready(stage), "True")
    stage.expect_now("the failed Job is gone", not stage.get("job/migrate"), True)
    stage.render["spec"]["resources"] = stage.get("render/shop")["spec"]["resources"]


def not_ours(stage: Stage) -> None:
    """Someone else's object is left alone, and holds the release"""
    stage.run("create configmap prices --from-literal=tea=3")
    stage.tell("The Render lists a ConfigMap of that name, with tea at 4, and drops its Service.")
    prices = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "prices"}, "data": {"tea": "4"}}
    resources = stage.render["spec"]["resources"]
    resources.remove(_item(resources, "Service", "web"))
    resources.append(prices)
    stage.apply()
    stage.expect("its state", lambda: _entry(stage, "ConfigMap", "prices")["state"], names.State.BLOCKED)
    stage.tell(_entry(stage, "ConfigMap", "prices")["message"])
    stage.expect_now("tea", stage.get("configmap/prices")["data"]["tea"], "3")
    stage.expect_now("the Service is still there", bool(stage.get("service/web")), True)


def malformed(stage: Stage) -> None:
    """A malformed Render is refused"""
    resources = stage.render["spec"]["resources"]
    stage.tell("The Render lists that ConfigMap twice.")
    resources.append(resources[-1])
    refusal = ""
    try:
        stage.apply()
    except SandboxError as error:
        refusal = str(error).rpartition("denied the request: ")[2]
        stage.tell(refusal)
    stage.expect_now("refused, naming the item", f"[{len(resources) - 1}]" in refusal, True)


def careless_operator(stage: Stage) -> None:
    """With no Render: an operator that overwrites its Deployment cannot undo a restart"""
    stage.run("create deployment legacy --image=nginx:1.27-alpine")
    created = stage.get("deployment/legacy")
    stale = created | {"metadata": {"name": "legacy", "labels": created["metadata"]["labels"]}}
    stage.run("rollout restart deployment/legacy")
    stage.kubectl("rollout", "status", "deployment/legacy", "--timeout=90s")
    before = stage.get("deployment/legacy")["metadata"]["generation"]
    stage.tell("The operator writes its stale copy back, five times.")
    # Without --raw, kubectl adds the resourceVersion that it has just read, and loses to any write of status.
    url = f"/apis/apps/v1/namespaces/{stage.namespace}/deployments/legacy?fieldManager=careless-operator"
    for _ in range(5):
        stage.kubectl("replace", f"--raw={url}", "--filename=-", stdin=stale)
    live = stage.get("deployment/legacy")
    stage.expect_now("still restarted", bool(_restart_stamp(live)), True)
    stage.expect_now("generations gained", live["metadata"]["generation"] - before, 0)


def helm_release(stage: Stage) -> None:
    """A scan finds drift in a Helm release, and follow undoes it"""
    blog = replace(stage, namespace=f"{stage.namespace}-blog")
    where = ("-n", blog.namespace, "--kubeconfig", str(stage.plane.kubeconfig))

    def helm(arguments: str) -> None:
        stage.tell(f"$ helm {arguments}")
        command = [str(helm_binary()), *arguments.split(), *where]
        home = {"HOME": str(stage.plane.state)}
        subprocess.run(command, cwd=SHOP.parents[1], env=home, stdout=subprocess.DEVNULL, check=True)

    def image() -> object:
        return blog.get("deployment/blog")["spec"]["template"]["spec"]["containers"][0]["image"]

    def drifted() -> str:
        stage.tell("$ trimtab scan")
        findings = json.loads(_trimtab("scan", "--watch-for=0", "-ojson", *where, may_differ=True))[
            "findings"
        ]
        return ", ".join(f"{each['kind']}/{each['name']}" for each in findings) or "none"

    helm("install blog examples/blog --create-namespace --wait")
    blog.run("set image deployment/blog blog=nginx:hotfix")
    stage.expect_now("findings", drifted(), "Deployment/blog")
    stage.tell("$ trimtab follow blog --yes")
    for line in _trimtab("follow", "blog", "--yes", *where).splitlines():
        stage.tell(line)
    stage.expect("its image", image, "nginx:1.27-alpine")
    stage.expect_now("findings", drifted(), "none")
    helm("upgrade blog examples/blog --set tag=1.28-alpine")
    blog.settle()
    stage.expect_now("its image", image(), "nginx:1.28-alpine")


SCENES = (
    apply_the_shop,
    rest,
    restart,
    hand_edit,
    deletion,
    pull_secret,
    prune,
    migration,
    rollback,
    not_ours,
    malformed,
    careless_operator,
    helm_release,
)


def _trimtab(*arguments: str, may_differ: bool = False) -> str:
    """`may_differ`: exit code 1 is an answer too."""
    command = [sys.executable, "-m", "trimtab_cli", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False, text=True)
    if not (may_differ and done.returncode == 1):
        done.check_returncode()
    return done.stdout


def _image(stage: Stage) -> str:
    return str(_pod(stage)["containers"][0]["image"])


def _ready(stage: Stage) -> str:
    render = stage.get("render/shop")
    if render["status"]["observedGeneration"] != render["metadata"]["generation"]:
        return "Unknown"
    return str({each["type"]: each["status"] for each in render["status"]["conditions"]}["Ready"])


def _leader(stage: Stage) -> object:
    lease = stage.get("lease/trimtab-controller", f"--namespace={names.DEFAULT_NAMESPACE}")
    return dig(lease, "spec", "holderIdentity")


def _item(manifests: list[Object], kind: str, name: str) -> Object:
    return {(each["kind"], each["metadata"]["name"]): each for each in manifests}[kind, name]


def _entry(stage: Stage, kind: str, name: str) -> Object:
    inventory: list[Object] = stage.get("render/shop")["status"]["resources"]
    return {(each["kind"], each["name"]): each for each in inventory}[kind, name]


def _pod(stage: Stage) -> Object:
    spec: Object = stage.get("deployment/web")["spec"]["template"]["spec"]
    return spec


def _restart_stamp(workload: Object) -> str | None:
    return annotations_of(dig(workload, "spec", "template")).get(names.KUBECTL_RESTARTED_AT)


def _generations(stage: Stage) -> list[int]:
    return [each["metadata"]["generation"] for each in stage.get(*WORKLOADS)["items"]]


def _gained(stage: Stage, before: list[int]) -> list[int]:
    return [now - then for now, then in zip(_generations(stage), before, strict=True)]


def _revisions(stage: Stage) -> int:
    """How many pod templates the workloads have had between them."""
    return len(stage.get("replicasets,controllerrevisions")["items"])
