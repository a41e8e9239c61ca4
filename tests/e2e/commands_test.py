"""Each command of rxhash against a real rxhashd."""

import hashlib
import json
import os
import subprocess
import time
import unittest
from pathlib import Path
from typing import ClassVar

from client_support import free_ports, read_table, rxhash
from deploy_support import (
    BIN,
    BLOCK_BLOB,
    BLOCK_DIFFICULTY,
    BLOCK_HASH,
    BLOCK_KEY,
    ROOT,
    VERIFY_BLOCK,
    background,
    needs,
    read_until,
    run,
    scratch_folder,
    serve,
)
from stand_in_server import StandInServer

BLOCK_NONCE = int.from_bytes(bytes.fromhex(BLOCK_BLOB)[39:43], "little")
PUBLIC_DATA = os.environ.get("RXHASH_TEST_DATA")


def change_nonce(blob: str) -> str:
    return blob[:78] + f"{int(blob[78:80], 16) ^ 1:02x}" + blob[80:]


class CommandsTest(unittest.TestCase):
    server: ClassVar[str]

    @classmethod
    def setUpClass(cls) -> None:
        cls.server = cls.enterClassContext(serve("--self-test=false")).grpc

    def test_hash_gives_the_vectors_of_both_versions(self) -> None:
        rows = [row for row in read_table(ROOT / "tests/data/generated_vectors.tsv") if row["key"] == ""][:12]
        table = "".join(f"{'rx/0' if row['version'] == '1' else 'rx/2'}\t\t{row['input']}\n" for row in rows)
        answer = rxhash(self.server, "hash", "--file=-", stdin="algorithm\tkey\tinput\n" + table)
        self.assertEqual(answer.stdout.splitlines(), [row["hash"] for row in rows])

        commitment = hashlib.blake2b(bytes.fromhex(rows[0]["input"] + rows[0]["hash"]), digest_size=32).hexdigest()
        answer = rxhash(self.server, "hash", "--key", "", "--input", rows[0]["input"], "--commitment")
        self.assertEqual(answer.rows, [[rows[0]["hash"], commitment]])

    def test_verify_gives_each_verdict_and_exit_status(self) -> None:
        (row,) = rxhash(self.server, *VERIFY_BLOCK, "--block-difficulty", BLOCK_DIFFICULTY).rows
        reached = (2**256 - 1) // int.from_bytes(bytes.fromhex(BLOCK_HASH), "little")
        self.assertEqual(row, ["valid", BLOCK_HASH, str(reached), "cpu", "light", "block"])

        table = f"input,difficulty,claimed_hash,algorithm\n{BLOCK_BLOB},{reached + 1},,\n{BLOCK_BLOB},1,{'00' * 32},\n"
        answer = rxhash(self.server, "verify", "--key", BLOCK_KEY, "--file=-", stdin=table, status=1)
        self.assertEqual(
            [row[:2] for row in answer.rows], [["low_difficulty", BLOCK_HASH], ["hash_mismatch", BLOCK_HASH]]
        )

        answer = rxhash(self.server, "verify", "--key", BLOCK_KEY, "--file=-", stdin=table + "00,1,,rx/9\n", status=2)
        self.assertEqual(answer.firsts, ["low_difficulty", "hash_mismatch", "error"])
        self.assertRegex(answer.rows[2][1], "line 4: .*rx/9")

    @unittest.skipUnless(PUBLIC_DATA, "RXHASH_TEST_DATA does not name the folder of public vectors")
    def test_real_proofs_are_valid_until_their_nonce_changes(self) -> None:
        rows = read_table(Path(PUBLIC_DATA or "") / "mainnet_blocks.tsv")
        if "RXHASH_TEST_FULL" not in os.environ:
            rows = [row for row in rows if row["seed_hash"] == rows[1]["seed_hash"]][::20]

        def verdicts(status: int, **changes: bool) -> list[list[str]]:
            lines = [[change_nonce(v) if changes.get(k) and v != "-" else v for k, v in row.items()] for row in rows]
            table = "\n".join("\t".join(line) for line in [list(rows[0]), *lines])
            return rxhash(self.server, "verify", "--file=-", stdin=table, status=status).rows

        self.assertEqual([row[:2] for row in verdicts(0)], [["valid", row["pow_hash"]] for row in rows])
        self.assertEqual([row[0] for row in verdicts(1, hashing_blob=True)], ["hash_mismatch"] * len(rows))
        expected = ["valid" if row["block_blob"] == "-" else "error" for row in rows]
        self.assertEqual([row[0] for row in verdicts(2, block_blob=True)], expected)

    def test_nonces_finds_the_real_one(self) -> None:
        flags = ("nonces", "--key", BLOCK_KEY, "--input", change_nonce(BLOCK_BLOB), "--first", BLOCK_NONCE - 3)
        (match,) = rxhash(self.server, *flags, "--count=6", "--difficulty", BLOCK_DIFFICULTY, "--json").objects
        self.assertEqual((match["nonce"], match["hash"]), (BLOCK_NONCE, BLOCK_HASH))
        self.assertIn("offset", rxhash(self.server, *flags, "--count=1", "--nonce-offset=73", status=2).stderr)
        self.assertIn("nonce range", rxhash(self.server, *flags, "--count", 2**32, status=2).stderr)

    def test_keys_are_pinned_listed_and_released(self) -> None:
        def pins() -> list[bool]:
            return [key["pinned"] for key in rxhash(self.server, "keys", "--json").objects if key["key"] == BLOCK_KEY]

        (key,) = rxhash(self.server, "keys", "prepare", "--key", BLOCK_KEY, "--pin", "--json").objects
        self.assertEqual((key["state"], key["copies"]), ("active", "cpu:light"))
        self.assertEqual(pins(), [True])
        self.assertIn("released", rxhash(self.server, "keys", "release", BLOCK_KEY).stdout)
        self.assertNotIn(True, pins())
        self.assertNotIn("pin_seconds_left", key)
        (key,) = rxhash(self.server, "keys", "prepare", BLOCK_KEY, "--pin-for=1000", "--json").objects
        self.assertIn(key["pin_seconds_left"], range(500, 1001))
        rxhash(self.server, "keys", "release", BLOCK_KEY)

    def test_info_shows_the_server_once_or_live(self) -> None:
        self.assertRegex(rxhash(self.server, "info").stdout, r"(?s)rxhashd .*serving.*rx/0 rx/2.*cpu +active.*bulk")
        (info,) = rxhash(self.server.replace("127.0.0.1", "localhost"), "info", "--json").objects
        self.assertEqual((info["server"], info["limits"]["max_key_bytes"]), (self.server, "256"))
        self.assertEqual(rxhash(self.server, "info", "--watch", "--interval=0.01", "--count=3").stdout.count("H/S"), 3)

    def test_a_device_that_the_server_lacks_is_a_failure_and_no_verdict(self) -> None:
        answer = rxhash(self.server, *VERIFY_BLOCK, "--device=gpu", status=2)
        self.assertIn("gpu", (answer.stdout + answer.stderr).lower())
        self.assertNotIn("low_difficulty", answer.stdout)

    def test_bad_usage_has_status_2(self) -> None:
        for flags in (["hash"], ["hash", "--input=00"], ["verify", "--key=00", "--input=00"], ["--mode=x", "info"], []):
            self.assertNotEqual(rxhash(self.server, *flags, status=2).stderr, "")

    def test_a_slip_of_the_fingers_gets_a_suggestion_and_help_has_examples(self) -> None:
        for words, meant in (
            (["verfy"], "verify"),
            (["keys", "lsit"], "list"),
            (["verify", "--dificulty=1"], "--difficulty"),
        ):
            self.assertIn(f"did you mean {meant}?", rxhash(self.server, *words, status=2).stderr)
        for command in ("hash", "verify", "nonces", "verify-chain", "info", "keys", "keys prepare", "bench"):
            self.assertIn("Example: rxhash ", rxhash(self.server, *command.split(), "--help").stdout)

    def test_help_leaves_the_rarer_options_to_help_all(self) -> None:
        for command, common, rare in (((), "--server", "--window"), (("verify",), "--summary-by", "--nonce-offset")):
            short, whole = (rxhash(self.server, *command, flag).stdout for flag in ("--help", "--help-all"))
            self.assertEqual(
                [common in short, rare in short, common in whole, rare in whole], [True, False, True, True]
            )

    def test_a_failed_call_is_json_too_and_says_how_to_get_a_server(self) -> None:
        nowhere = f"127.0.0.1:{free_ports(1)[0]}"
        for command in (VERIFY_BLOCK, ("info",), ("keys",), ("bench",)):
            result = rxhash(nowhere, *command, "--json", status=2)
            self.assertIn("cannot reach", result.objects[-1]["error"])
            self.assertIn("--server local", result.stderr)
        self.assertIn("error", rxhash(nowhere, "--json", "hash", "--mode=x", status=2).objects[0])

    def test_a_local_servers_warnings_are_shown(self) -> None:
        command = (
            "env",
            "RXHASH_SELF_TEST=false",
            "RXHASH_NO_SUCH_SETTING=1",
            BIN / "rxhash",
            "--server=local",
            "keys",
        )
        errors = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        self.assertRegex(errors, "the server logged: .*RXHASH_NO_SUCH_SETTING")

    def test_the_readme_works_with_no_server_and_leaves_none(self) -> None:
        mark = f"RXHASH_TEST_MARK={os.getpid()}"
        command = ("env", mark, "RXHASH_SELF_TEST=false", BIN / "rxhash", "--server=local")
        output = run(*command, "verify", "--file", ROOT / "docs/examples/blocks.tsv")
        self.assertEqual([line.split()[:2] for line in output.splitlines()], [["valid", BLOCK_HASH]] * 2)
        left = subprocess.run(
            ["grep", "-lsa", mark, *Path("/proc").glob("[0-9]*/environ")], capture_output=True, check=False
        )
        self.assertEqual(left.stdout, b"")

    def test_a_local_server_leaves_no_socket_however_the_command_ends(self) -> None:
        command = ("env", "RXHASH_SELF_TEST=false", BIN / "rxhash", "--server=local", "info", "--json")
        self.assertFalse(Path(json.loads(run(*command))["server"].removeprefix("unix:")).exists())
        with background(*command, "--watch", stderr=subprocess.DEVNULL) as watcher:
            socket = Path(json.loads(read_until(watcher, "server")[0])["server"].removeprefix("unix:"))
            self.assertTrue(socket.is_socket())
            watcher.kill()
        deadline = time.monotonic() + 120
        while socket.exists():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def test_a_generated_chain_is_valid_and_has_librandomxs_hashes(self) -> None:
        folder = f"--data_dir={scratch_folder(self)}"
        run(BIN / "chain_bench", "make", folder, "--blocks=5")
        printed = rxhash(
            self.server, "verify-chain", folder.replace("_", "-", 1), "--network=regtest", "--print-blocks"
        ).stdout
        self.assertIn("mismatches 0", run(BIN / "chain_bench", "compare", folder, "--samples=1", stdin=printed))

    def test_bench_measures_in_each_way(self) -> None:
        (latency,) = rxhash(self.server, "bench", "--latency=2", "--repeat=2", "--json").objects
        self.assertEqual((latency["batch_size"], latency["runs"], latency["ran_on"]), (2, 2, "cpu:light"))
        (new_key,) = rxhash(self.server, "bench", "--new-key", "--repeat=1", "--json").objects
        self.assertGreater(new_key["median_seconds"], 0)
        (replay,) = rxhash(self.server, "bench", "--replay=2", "--blobs-per-key=3", "--check=2", "--json").objects
        self.assertEqual((replay["hashes"], replay["checked_on_cpu"]), (6, 2))

    def test_a_sweep_starts_a_server_for_each_setting(self) -> None:
        flags = [f"--server-flag=--{flag}" for flag in ("backend=cpu", "mode=light", "self-test=false")]
        header, *rows = rxhash(self.server, "bench", "--sweep", "--cpu-threads=1,none", "--count=1", *flags).rows
        measured, refused = (dict(zip(header, row, strict=True)) for row in rows)
        self.assertEqual((measured["cpu_threads"], measured["ran_on"], measured["error"]), ("1", "cpu:light", "-"))
        self.assertGreater(float(measured["hashes_per_second"]), 0)
        self.assertIn("cpu-threads", refused["error"])


class AccessTest(unittest.TestCase):
    def test_a_token_that_may_only_verify_checks_a_file_on_a_unix_socket(self) -> None:
        folder = scratch_folder(self)
        (folder / "tokens").write_text("an-open-sesame-of-some-length name=pool-a may=verify\n")
        token = f"--token-file={folder}/tokens"
        server = self.enterContext(serve("--self-test=false", f"--listen=unix:{folder}/s", token)).grpc
        verdicts = rxhash(server, token, "verify", "--file", ROOT / "docs/examples/blocks.tsv").firsts
        self.assertEqual((server, verdicts), (f"unix:{folder}/s", ["valid", "valid"]))
        (refusal,) = rxhash(server, token, "info", "--json", status=2).objects
        self.assertEqual(refusal["reason"], "permission_denied")
        self.assertIn("requires a token; give --token-file", rxhash(server, "info", status=2).stderr)

    @needs("openssl")
    def test_tls_client_certificates_and_tokens(self) -> None:
        folder = scratch_folder(self)
        for name in ("server", "client"):
            request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
            request += f" -subj /CN={name} -addext subjectAltName=DNS:rxhash.test -keyout {name}.key -out {name}.pem"
            run(*request.split(), cwd=folder)
        (folder / "tokens").write_text("# The pool\r\nan-open-sesame-of-some-length\r\n")
        (folder / "wrong").write_text("another-sesame-of-some-length")

        def files(**flags: str) -> list[str]:
            return [f"--{flag.replace('_', '-')}={folder / name}" for flag, name in flags.items()]

        guards = files(tls_cert="server.pem", tls_key="server.key", tls_client_ca="client.pem", token_file="tokens")
        server = self.enterContext(serve("--self-test=false", *guards)).grpc
        trust = [*files(tls_ca="server.pem"), "--tls-server-name=rxhash.test"]
        identity = files(tls_cert="client.pem", tls_key="client.key")
        token = files(token_file="tokens")
        for servers in (server, f"{server},{server.replace('127.0.0.1', 'localhost')}"):
            self.assertEqual(rxhash(servers, *trust, *identity, *token, *VERIFY_BLOCK).firsts, ["valid"])
        for flags, cause in (
            (token, "cannot reach"),
            (trust + token, "cannot reach"),
            (trust[:1] + identity + token, "cannot reach"),
            (trust + identity[:1] + token, "both a certificate and its private key"),
            (trust + identity, "token"),
            (trust + identity + files(token_file="wrong"), "token"),
        ):
            errors = rxhash(server, *flags, *VERIFY_BLOCK, status=2).stderr
            self.assertIn(cause, errors.lower())
            self.assertNotIn("sesame", errors)
            self.assertNotIn("start rxhashd", errors)

        plain = self.enterContext(StandInServer()).address
        for address, flags, advice in (
            (server, token, "may want TLS"),
            (server, trust + token, "--tls-cert"),
            (server, trust[:1] + identity, "--tls-server-name"),
            (server, files(tls_ca="client.pem"), "TLS handshake failed"),
            (plain, trust, "TLS"),
        ):
            self.assertIn(advice, rxhash(address, *flags, "info", status=2).stderr.splitlines()[-1])
