"""The commands and configs that docker-compose.yml names, run as plain processes. No image is built."""

import re
import shlex
import shutil
from contextlib import ExitStack

import yaml

import mpcnode
from tests.support.commands import environment, finish, read_until, run, start
from tests.support.nodes import ROOT, free_address


def test_the_documented_run_works(tmp_path):
    compose = (ROOT / "docker-compose.yml").read_text()
    documented = re.search(r"docker compose exec shop (mpc run .*)", compose)[1]
    assert documented in (ROOT / "docs" / "docker.md").read_text()
    # All that differs from the containers: the root folder, the bank's address, and no warming.
    services = yaml.safe_load(re.sub(r"(?<=[ :])/(data|configs)", rf"{tmp_path}/\1", compose))["services"]
    (tmp_path / "data").mkdir()
    address = free_address()
    for config in shutil.copytree(ROOT / "configs", tmp_path / "configs").glob("*.toml"):
        config.write_text("warm = false\n" + re.sub(r"(0\.0\.0\.0|bank):7401", address, config.read_text()))

    def inside(name):
        service = services[name]
        return {"cwd": service["working_dir"], "env": environment(**service.get("environment", {}))}

    run(*services["setup"]["command"], **inside("setup"))
    key = (tmp_path / "data/bank/identity.pem").read_bytes()
    run(*services["setup"]["command"], **inside("setup"))
    assert (tmp_path / "data/bank/identity.pem").read_bytes() == key

    with ExitStack() as stack:
        nodes = []
        for name in ("bank", "shop"):
            log = stack.enter_context((tmp_path / f"{name}.log").open("w"))
            nodes.append(stack.enter_context(start(*services[name]["command"], stderr=log, **inside(name))))
            stack.callback(nodes[-1].kill)
        for node in nodes:
            read_until(node.stdout, "ready")
        health_check = re.search(r"HEALTHCHECK .* CMD (.*)", (ROOT / "Dockerfile").read_text())[1]
        run(*yaml.safe_load(health_check), **inside("bank"))
        run(*shlex.split(documented), **inside("shop"))
        run(*services["telco"]["command"], **inside("telco"))
        page = (ROOT / "docs" / "docker.md").read_text()
        sides = re.findall(r"docker compose exec (\w+) (mpc run psi .*)", page)
        for side in [start(*shlex.split(command), **inside(name)) for name, command in sides]:
            finish(side)
        run(*shlex.split(re.search(r"--rm telco (mpc fetch .*)", page)[1]), **inside("telco"))
        for node in nodes:
            node.terminate()
        assert [node.wait(60) for node in nodes] == [0, 0]

    (kept,) = (tmp_path / "data/bank/results").iterdir()
    assert len(mpcnode.reveal(kept, tmp_path / "data/shop/result")) > 0
    common = [(tmp_path / f"data/{name}/common/intersection.csv").read_text() for name in ("bank", "telco")]
    assert common[0].count("\n") == common[1].count("\n") == 501
