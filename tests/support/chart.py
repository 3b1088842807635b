"""The chart: rendered, or installed and run as a kubelet would run it."""

import subprocess
from types import SimpleNamespace

import yaml

from scheduler.sandbox import binaries
from tests.support.cli import ROOT

CHART = ROOT / "charts/berth"


def tool(name, *arguments):
    result = subprocess.run([binaries.find(name), *arguments], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr + result.stdout)
    return result.stdout


def render(*arguments):
    rendered = tool("helm", "template", "berth", CHART, "--namespace=tools", *arguments)
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(rendered) if manifest}


def play_kubelet(plane, home, folder):
    """Mounts the ConfigMaps, gives the account's token, and keeps the listeners on loopback."""
    template = plane.request("GET", f"/apis/apps/v1/namespaces/{home}/deployments/berth")["spec"]["template"]
    spec, (container,) = template["spec"], template["spec"]["containers"]
    arguments = [argument.replace("listen=:", "listen=127.0.0.1:") for argument in container["args"]]
    environment = {each["name"]: each["value"] for each in container["env"]}
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    for volume in (volume for volume in spec["volumes"] if "configMap" in volume):
        config_map = plane.request("GET", f"/api/v1/namespaces/{home}/configmaps/{volume['configMap']['name']}")
        (mounted := folder / volume["name"]).mkdir()
        for key, text in config_map["data"].items():
            (mounted / key).write_text(text)
        arguments = [argument.replace(mounts[volume["name"]], str(mounted)) for argument in arguments]
        environment = {name: value.replace(mounts[volume["name"]], str(mounted)) for name, value in environment.items()}
    account = f"/api/v1/namespaces/{home}/serviceaccounts/{spec['serviceAccountName']}"
    token = plane.request("POST", f"{account}/token", {"spec": {}})["status"]["token"]
    return SimpleNamespace(
        template=template,
        container=container,
        arguments=arguments,
        environment=environment,
        kubeconfig=plane.write_kubeconfig(home, token, namespace=home),
        ports={port["name"]: port["containerPort"] for port in container["ports"]},
    )
