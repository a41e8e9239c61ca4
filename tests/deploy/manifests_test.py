"""The deployment files against their own tools' checks, and the settings in them against rxhashd's."""

import json
import os
import re
import subprocess
import unittest
from pathlib import Path
from typing import Any

import yaml
from deploy_support import (
    BIN,
    CHART,
    DEPLOY,
    EVERY_CHART_FEATURE,
    SMALL_SERVER,
    background,
    needs,
    read_until,
    run,
    scratch_folder,
)

VERSION = run(BIN / "rxhashd", "--version").split()[-1]


def check_settings(*arguments: str | Path, environment: dict[str, str] | None = None, status: int = 0) -> str:
    variables = (f"{name}={value}" for name, value in (environment or {}).items())
    return run("env", *variables, BIN / "rxhashd", "--check-config", *arguments, status=status)


def check_follow_flags(*arguments: str) -> None:
    """The last flag is one that is refused only after all the others have been read."""
    errors = run(BIN / "rxhash", "keys", "follow", *arguments, "--poll=0", status=2)
    assert "--poll must be" in errors, errors


def image_environment(target: str = "cpu") -> dict[str, str]:
    stages = re.split(r"^FROM \S+ AS (\S+)$", (DEPLOY / "docker/Dockerfile").read_text(), flags=re.MULTILINE)
    bodies = dict(zip(stages[1::2], stages[2::2], strict=True))
    return dict(re.findall(r"^ENV (RXHASH_\w+)=(.*)", bodies["runtime"] + bodies[target], re.MULTILINE))


@needs("helm")
class HelmTest(unittest.TestCase):
    def render(self, values: str) -> dict[str, Any]:
        """The chart's objects by "Kind/name"."""
        run("helm", "lint", "--strict", CHART, "--set", values)
        objects = yaml.safe_load_all(run("helm", "template", "pool", CHART, "--set", values))
        return {f"{item['kind']}/{item['metadata']['name']}": item for item in objects if item}

    def test_refuses_unsafe_values(self) -> None:
        self.assertIn("allowInsecure", run("helm", "template", "pool", CHART, status=1))
        self.assertIn(
            "in the clear", run("helm", "template", "pool", CHART, "--set", "tokens.existingSecret=a", status=1)
        )
        values = "allowInsecure=true,tls.requireClientCertificate=true"
        self.assertIn("needs tls.existingSecret", run("helm", "template", "pool", CHART, "--set", values, status=1))

    def test_tokens_travel_in_the_clear_only_on_request(self) -> None:
        for tls in ("", "certificate"):
            values = f"allowInsecure=true,tokens.existingSecret=a,follow.node=n,tls.existingSecret={tls}"
            (container,) = self.render(values)["Deployment/pool-rxhash-follow"]["spec"]["template"]["spec"][
                "containers"
            ]
            self.assertEqual("--allow-insecure" in container["args"], not tls)

    def test_refuses_a_value_that_it_does_not_know(self) -> None:
        for value in ("gpu.cout=1", "replicas=3", "gpu.count=two", "logFormat=xml", "hostMemory=lots"):
            errors = run("helm", "template", "pool", CHART, "--set", f"allowInsecure=true,{value}", status=1)
            self.assertIn(re.split("[.=]", value)[-2], errors)

    def test_refuses_values_that_cannot_work(self) -> None:
        causes = {
            "hostMemory=100MiB": "at least 256MiB",
            "resources.limits.memroy=2Gi": "memroy",
            "serviceMonitor.interval=soon": "interval",
            "extraArgs={--http-listen=0.0.0.0:39093}": "http.enabled",
            "tls.existingSecret=a,pool.enabled=true,allowInsecure=false": "needs allowInsecure",
            "tls.existingSecret=a,tls.requireClientCertificate=true,follow.node=n": "follow.tls.existingSecret",
            "extraEnv[0].name=RXHASH_HTTP_LISTEN": "http.enabled",
        }
        for value, cause in causes.items():
            self.assertIn(
                cause, run("helm", "template", "pool", CHART, "--set", f"allowInsecure=true,{value}", status=1)
            )

    def test_a_lower_memory_limit_lowers_the_request(self) -> None:
        pod = self.render("allowInsecure=true,resources.limits.memory=2Gi")["Deployment/pool-rxhash"]["spec"][
            "template"
        ]
        self.assertEqual(pod["spec"]["containers"][0]["resources"]["requests"]["memory"], "2Gi")

    def test_the_budget_follows_the_memory_limit(self) -> None:
        def budget(values: str, status: int = 0) -> str:
            text = run("helm", "template", "pool", CHART, "--set", f"allowInsecure=true,{values}", status=status)
            return text if status else "".join(re.findall(r"--host-memory=(\S+)", text))

        limits = {"6Gi": 5120, "2Gi": 1024, "1.5Gi": 768, "512Mi": 256, "4G": 2790, "4294967296": 3072}
        for limit, mebibytes in limits.items():
            self.assertEqual(budget(f"resources.limits.memory={limit}"), f"{mebibytes}MiB")
        self.assertEqual(budget("resources.limits=null"), "5120MiB")
        self.assertEqual(budget("resources=null"), "")
        self.assertEqual(budget("hostMemory=3GiB"), "3GiB")
        self.assertIn("below the memory limit", budget("hostMemory=5GiB,resources.limits.memory=2Gi", status=1))
        self.assertIn("at least 512Mi", budget("resources.limits.memory=300Mi", status=1))

    def test_one_pod_alone_serves_the_http_api(self) -> None:
        for count in (0, 1, 3):
            objects = self.render(f"allowInsecure=true,http.enabled=true,replicaCount={count}")
            (port,) = (port for port in objects["Service/pool-rxhash"]["spec"]["ports"] if port["name"] == "http")
            pods = {True: 0, False: 0}
            for name in ("Deployment/pool-rxhash", "StatefulSet/pool-rxhash-http"):
                (container,) = objects[name]["spec"]["template"]["spec"]["containers"]
                listens = any(argument.startswith("--http-listen") for argument in container["args"])
                self.assertEqual(listens, port["targetPort"] in {port["name"] for port in container["ports"]})
                pods[listens] += objects[name]["spec"]["replicas"]
            self.assertEqual(pods, {True: min(count, 1), False: max(count - 1, 0)})

    def test_every_pod_serves_json_and_the_pool_and_only_one_has_a_seed(self) -> None:
        objects = self.render("allowInsecure=true,json.enabled=true,http.enabled=true,pool.enabled=true")
        for name, seeded in (("Deployment/pool-rxhash", False), ("StatefulSet/pool-rxhash-http", True)):
            arguments = objects[name]["spec"]["template"]["spec"]["containers"][0]["args"]
            self.assertLessEqual({"--http-listen=[::]:39093", "--pool-listen=[::]:2222"}, set(arguments))
            self.assertEqual("--http-algorithm=off" not in arguments, seeded)
            check_settings(*arguments)

    def test_the_follower_reaches_every_server_and_is_not_taken_for_one(self) -> None:
        self.assertNotIn("Deployment/pool-rxhash-follow", self.render("allowInsecure=true"))
        objects = self.render("allowInsecure=true,follow.node=http://monerod:18089,networkPolicy.enabled=true")
        pod = objects["Deployment/pool-rxhash-follow"]["spec"]["template"]
        (container,) = pod["spec"]["containers"]
        self.assertIn("--server=pool-rxhash-headless.default.svc:39094", container["args"])
        check_follow_flags(*(argument for argument in container["args"] if not argument.startswith("--server=")))
        labels = pod["metadata"]["labels"].items()
        self.assertFalse(objects["Service/pool-rxhash"]["spec"]["selector"].items() <= labels)
        peers = [rule["from"][0] for rule in objects["NetworkPolicy/pool-rxhash"]["spec"]["ingress"]]
        self.assertIn({"podSelector": {"matchLabels": dict(labels)}}, peers)

    def test_it_carries_the_shipped_alerts_and_dashboard(self) -> None:
        objects = self.render(EVERY_CHART_FEATURE)
        alerts = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())
        self.assertEqual(objects["PrometheusRule/pool-rxhash"]["spec"], alerts)
        dashboard = (DEPLOY / "grafana/dashboards/rxhash.json").read_text()
        self.assertEqual(objects["ConfigMap/pool-rxhash-dashboard"]["data"]["rxhash.json"], dashboard)

    def test_a_network_policy_without_peers_admits_nobody(self) -> None:
        objects = self.render("allowInsecure=true,networkPolicy.enabled=true,networkPolicy.clients=null")
        (rule,) = objects["NetworkPolicy/pool-rxhash"]["spec"]["ingress"]
        self.assertEqual(rule["ports"], [{"port": 39095}])

    def test_the_least_values_give_a_cpu_server(self) -> None:
        pod = self.render("allowInsecure=true")["Deployment/pool-rxhash"]["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        self.assertEqual(container["image"], f"rxhash:{VERSION}")
        self.assertTrue(pod["securityContext"]["runAsNonRoot"])
        check_settings(*container["args"], environment=image_environment())

    def test_every_selector_finds_its_target(self) -> None:
        objects = self.render(EVERY_CHART_FEATURE)
        pod = objects["StatefulSet/pool-rxhash-http"]["spec"]["template"]
        ports = {port[field] for port in pod["spec"]["containers"][0]["ports"] for field in ("name", "containerPort")}
        services = [objects["Service/pool-rxhash"], objects["Service/pool-rxhash-headless"]]
        for service in services:
            self.assertLessEqual(service["spec"]["selector"].items(), pod["metadata"]["labels"].items())
            self.assertLessEqual({port["targetPort"] for port in service["spec"]["ports"]}, ports)
        budget = objects["PodDisruptionBudget/pool-rxhash"]["spec"]["selector"]["matchLabels"]
        self.assertLessEqual(budget.items(), pod["metadata"]["labels"].items())

        monitor = objects["ServiceMonitor/pool-rxhash"]["spec"]
        wanted = monitor["selector"]["matchLabels"].items()
        (scraped,) = (service for service in services if wanted <= service["metadata"]["labels"].items())
        self.assertEqual(scraped["spec"]["clusterIP"], "None")
        self.assertEqual(scraped["metadata"]["labels"][monitor["jobLabel"]], "rxhash")
        self.assertIn(monitor["endpoints"][0]["port"], {port["name"] for port in scraped["spec"]["ports"]})

    @needs("openssl")
    def test_a_gpu_server_finds_its_secrets(self) -> None:
        pod = self.render(EVERY_CHART_FEATURE)["Deployment/pool-rxhash"]["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        self.assertEqual(container["image"], f"rxhash:{VERSION}-cuda")
        self.assertEqual(container["resources"]["limits"]["nvidia.com/gpu"], 2)
        self.assertIn("--backend=both", container["args"])

        root = scratch_folder(self)
        secrets = {volume["name"]: volume["secret"]["secretName"] for volume in pod["volumes"]}
        folders = {secrets[mount["name"]]: Path(f"{root}{mount['mountPath']}") for mount in container["volumeMounts"]}
        for folder in folders.values():
            folder.mkdir(parents=True)
        (folders["passwords"] / "tokens").write_text("a-token-for-the-chart-test\n")
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=rxhash"
        run("openssl", *request.split(), "-keyout", "tls.key", "-out", "tls.crt", cwd=folders["certificate"])
        (folders["certificate"] / "ca.crt").symlink_to("tls.crt")
        self.assertEqual(container["env"], [{"name": "RXHASH_MODE", "value": "fast"}])
        check_settings(*(argument.replace("=/", f"={root}/") for argument in container["args"]))


class OtherFilesTest(unittest.TestCase):
    def test_the_image_is_closed_until_it_is_given_access_rules(self) -> None:
        self.assertIn("--allow-insecure", check_settings(environment=image_environment(), status=2))

    def test_the_gpu_image_exits_without_a_card(self) -> None:
        variables = (f"{name}={value}" for name, value in image_environment("cuda").items())
        flags = ("--listen=127.0.0.1:0", "--metrics-listen=off")
        log = run("env", "CUDA_VISIBLE_DEVICES=-1", *variables, BIN / "rxhashd", *flags, status=1)
        self.assertIn("--backend both needs a GPU", log)

    @needs("docker-compose")
    def test_compose(self) -> None:
        files = ("--file", DEPLOY / "compose/compose.yaml", "--file", DEPLOY / "compose/compose.cuda.yaml")
        services = json.loads(run("docker-compose", *files, "--profile=follow", "config", "--format=json"))["services"]
        server = services["rxhashd"]
        self.assertEqual(server["environment"]["RXHASH_BACKEND"], image_environment("cuda")["RXHASH_BACKEND"])
        check_settings(*server["command"], environment=image_environment() | server["environment"])
        dockerfile = Path(server["build"]["context"], server["build"]["dockerfile"])
        self.assertIn(f" AS {server['build']['target']}\n", dockerfile.read_text())
        self.assertEqual(services["follow"]["entrypoint"], ["rxhash", "keys", "follow"])
        check_follow_flags(*(flag for flag in services["follow"]["command"] if flag != "--server=rxhashd:39094"))
        for service in services.values():
            self.assertLessEqual({port["host_ip"] for port in service.get("ports", [])}, {"127.0.0.1"})
            for volume in service.get("volumes", []):
                self.assertTrue(volume["type"] == "volume" or Path(volume["source"]).is_dir(), volume)

    @needs("systemd-analyze")
    def test_the_systemd_units_are_sound_and_hardened(self) -> None:
        for name in ("rxhashd.service", "rxhash-follow.service"):
            unit = scratch_folder(self) / name
            unit.write_text((DEPLOY / "systemd" / name).read_text().replace("=/usr/bin/", f"={BIN}/"))
            run("systemd-analyze", "verify", "--recursive-errors=no", unit)
            # An exposure of at most 2.0 out of 10.
            run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
        check_follow_flags(*re.findall('"OPTIONS=(.*)"', unit.read_text())[0].split())

    def test_the_shipped_configuration_and_its_examples_are_accepted(self) -> None:
        shipped = DEPLOY / "systemd/rxhashd.conf"
        check_settings("--config", shipped)
        names = re.findall(r"^# ([\w-]+) = ", shipped.read_text(), re.MULTILINE)
        self.assertLessEqual(set(names), set(re.findall(r"--([\w-]+)", run(BIN / "rxhashd", "--help-all"))))

    def test_the_socket_of_the_example_serves_from_the_units_own_folder(self) -> None:
        (example,) = re.findall(r"^# listen = (unix:.*)", (DEPLOY / "systemd/rxhashd.conf").read_text(), re.MULTILINE)
        unit = (DEPLOY / "systemd/rxhashd.service").read_text()
        (folder,) = re.findall(r"^RuntimeDirectory=(.*)", unit, re.MULTILINE)
        self.assertIn(f"RXHASH_SERVER={example}", (DEPLOY / "systemd/rxhash-follow.service").read_text())
        root = scratch_folder(self)
        (root / "run" / folder).mkdir(parents=True)
        address = example.replace("unix:", f"unix:{root}")
        # With the unit's umask, which must not shut the group out.
        command = ("sh", "-c", 'umask 077 && exec "$@"', "sh", BIN / "rxhashd", *SMALL_SERVER[1:], "--listen", address)
        with background(*command, "--log-level=error") as server:
            read_until(server, "ready")
            self.assertEqual(Path(address.removeprefix("unix:")).stat().st_mode & 0o777, 0o660)
            self.assertIn("serving", run(BIN / "rxhash", "--server", address, "info"))

    def test_root_checks_the_services_files_with_the_services_rights(self) -> None:
        if subprocess.run(["unshare", "--mount", "true"], check=False, capture_output=True).returncode != 0:
            self.skipTest("only root can have an /etc of its own")
        etc = scratch_folder(self)
        etc.chmod(0o755)
        (etc / "passwd").write_text("rxhash:x:4321:4321::/:/bin/false\n")
        (etc / "rxhash").mkdir(0o755)
        (etc / "rxhash/rxhashd.conf").write_text("token-file = /etc/rxhash/tokens\n")
        (etc / "rxhash/rxhashd.conf").chmod(0o644)
        tokens = etc / "rxhash/tokens"
        tokens.write_text("a-token-for-the-rights-test\n")
        tokens.chmod(0o640)
        script = 'mount --bind "$0" /etc && exec "$1" --config /etc/rxhash/rxhashd.conf --check-config'
        check = ("unshare", "--mount", "sh", "-c", script, str(etc), str(BIN / "rxhashd"))
        self.assertRegex(run(*check, status=2), "as the service's user.*Permission denied")
        os.chown(tokens, 0, 4321)
        run(*check)

    @needs("haproxy")
    def test_haproxy(self) -> None:
        for name in ("haproxy.cfg", "p2pool.cfg"):
            run("haproxy", "-c", "-dW", "-f", DEPLOY / "haproxy" / name)
