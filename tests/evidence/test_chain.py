import errno
import gzip
import json
import lzma
import os
import random
import resource
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from sqlweir_policy.errors import Refusal
from sqlweir_proxy.audit import AuditLog
from sqlweir_proxy.audit.chain import Sealer
from sqlweir_proxy.audit.reading import lines_of
from tests.evidence.logs import KEY, Site, record
from tests.support.database import wait_for
from tests.support.proxy import SQLWEIR

ROOT = Path(__file__).parents[2]
WRITER = """
import sys
from pathlib import Path
from sqlweir_proxy.audit import AuditLog
from tests.evidence.logs import KEY, record
folder, count = Path(sys.argv[1]), int(sys.argv[2])
audit = AuditLog(None if sys.argv[3:] else folder / "audit.jsonl", folder / "state", KEY)
for number in range(count):
    audit.commit(audit.add(*record(subject="x" * (number % 50 * 200))))
    if number % 100 == 0:
        audit.tend()
audit.close()
"""


def writer(site, count, *words, **options):
    return subprocess.Popen([sys.executable, "-c", WRITER, site.folder, str(count), *words], cwd=ROOT, **options)


def crash(audit):
    os.close(audit._descriptor)
    os.close(audit._head)
    audit.turns.close()


@contextmanager
def room_for(size):
    """As on a full disk, no file can grow beyond this."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_the_chain_goes_on_over_restarts(site):
    site.run(3)
    site.run(2)
    assert [json.loads(line)["seq"] for line in site.lines()] == list(range(1, 10))
    assert site.events() == ["started", "stopped"] * 2
    assert "The chain is whole: 9 records in 1 file." in site.whole()


def test_a_log_of_format_1_opens_in_this_release(site):
    kept = Path(__file__).with_name("format-1.jsonl")
    assert "records 1 to 4" in site.whole(kept)
    assert json.loads(site.command("report", "--json", kept)[1])["statements"] == 2


@pytest.mark.parametrize(
    ("change", "first_break"),
    [
        (lambda lines: lines[:3] + lines[4:], "4: Removed or moved from before this line: record 4."),
        (lambda lines: lines[:2] + lines[5:], "3: Removed or moved from before this line: records 3 to 5."),
        (lambda lines: lines[2:], "1: The beginning is cut off: record 3 is not the first of a file."),
        (lambda lines: lines[:-1], " The end is cut off. Missing: record 8."),
        (lambda lines: [], " The end is cut off. Missing: records 1 to 8."),
        (lambda lines: [*lines[:5], lines[5][:90]], " The end is cut off. Missing: records 6 to 8."),
        (lambda lines: [*lines[:3], lines[3].replace(b"ana", b"bob"), *lines[4:]], "4: This line claims to be record 4, but it was changed or forged."),
        (lambda lines: [*lines[:3], b'{"subject": "bob"}\n', *lines[3:]], "4: This line has no seal: it was inserted or damaged."),
        (lambda lines: [*lines[:3], b"\xff\x00 <torn>\n", *lines[3:]], "4: This line is marked as torn, but not by the proxy: it was inserted or changed."),
        (lambda lines: [*lines[:3], lines[2], *lines[3:]], "4: Record 3 comes after record 3: it was moved or repeated."),
        (lambda lines: [*lines[:3], lines[3].replace(b'"format":1', b'"format":2'), *lines[4:]], "4: This line has format 2: it was changed, or needs a later sqlweir."),
    ],
)  # fmt: skip
def test_a_break_is_told_once_with_its_place(site, change, first_break):
    site.run(6)
    site.log.write_bytes(b"".join(change(site.lines())))
    assert site.breaks() == [f"audit.jsonl:{first_break}"]


def test_no_removal_move_or_changed_byte_passes(site):
    site.run(2)
    site.run(1)
    lines, chance = site.lines(), random.Random(1)
    changed = [lines[:start] + lines[end:] for end in range(len(lines) + 1) for start in range(end)]
    while len(changed) < 60:
        if (shuffled := chance.sample(lines, len(lines))) != lines:
            changed.append(shuffled)
    whole = b"".join(lines)
    for at in chance.sample(range(len(whole) - 1), 100):
        changed.append([whole[:at], bytes([whole[at] ^ 1 << chance.randrange(8)]), whole[at + 1 :]])
    for pieces in changed:
        site.log.write_bytes(b"".join(pieces))
        assert site.breaks()


def test_records_of_another_log_with_the_same_key_do_not_pass(site, tmp_path, capsys):
    other = Site(tmp_path / "other", capsys)
    site.run(2)
    other.run(2)
    site.log.write_bytes(b"".join(site.lines()[:2] + other.lines() + site.lines()[2:]))
    assert site.breaks()[0] == "audit.jsonl:3: Record 1 belongs to another log: it was inserted."
    site.log.write_bytes(other.log.read_bytes())
    assert site.breaks() == ["audit.jsonl: The end is cut off. Missing: records 1 to 4."]


def test_line_ends_of_another_system_and_blank_lines_change_nothing(site):
    site.run(2)
    site.log.write_bytes(site.log.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    site.run(1)
    assert "7 records" in site.whole()


def test_a_cut_end_stays_visible_after_a_restart(site):
    site.run(4)
    site.log.write_bytes(b"".join(site.lines()[:3]))
    site.run(1)
    assert site.breaks() == ["audit.jsonl:4: Removed or moved from before this line: records 4 to 6."]


def test_a_cut_while_the_proxy_runs_shows_though_the_head_is_behind(site):
    with closing(site.open()) as audit:
        for _ in range(3):
            audit.commit(audit.add(*record()))
        site.log.write_bytes(b"".join(site.lines()[:2]))
        audit.commit(audit.add(*record()))
    assert site.breaks() == ["audit.jsonl:3: Removed or moved from before this line: records 3 to 4."]


def test_the_head_can_be_neither_dropped_nor_made_from_the_log(site):
    site.run(3)
    site.head.write_bytes(site.lines()[0])
    assert "damaged" in site.breaks()[0]
    site.head.unlink()
    assert "No such file" in site.breaks()[0]
    assert "a cut-off end does not show" in site.whole(site.log)
    site.run(1)
    assert "audit.jsonl:6: note: The proxy started without its head" in site.whole()


@pytest.mark.parametrize("kept", [1, 40, -45, -2, -1])
@pytest.mark.parametrize("head_knows_it", [False, True])
def test_a_torn_last_line_is_survived(site, kept, head_knows_it):
    audit = site.open()
    audit.commit(audit.add(*record()))
    audit.commit(audit.add(*record()))
    if head_knows_it:
        audit.tend()
    crash(audit)
    *before, last = site.lines()
    site.log.write_bytes(b"".join(before) + last[:kept])
    assert ("torn" in site.whole()) == (kept != -1)
    site.run(1)
    assert ("audit.jsonl:3: note: A crash or a full disk tore this line" in site.whole()) == (kept != -1)
    if kept != -1:
        site.log.write_bytes(site.log.read_bytes().replace(b" <torn>", b"x <torn>"))
        assert site.breaks()


def test_a_forged_last_line_does_not_pass_for_a_torn_one(site):
    site.run(1)
    forged = site.lines()[1].replace(b"ana", b"bob").rstrip()
    for line in (forged, b'{"subject": "bob"}'):
        site.log.write_bytes(site.log.read_bytes() + line)
        found = site.breaks()
        site.run(0)
        assert site.breaks() == found
    assert len(found) == 2


def test_rotated_files_are_found_ordered_and_joined(site):
    with closing(site.open()) as audit:
        for name in ("audit.jsonl.3", "audit.jsonl.20", "audit-2027-01-01.jsonl"):
            audit.commit(audit.add(*record()))
            site.log.rename(site.folder / name)
            audit.commit(audit.add(*record()))
            audit.reopen()
    for name, suffix, packer in (("audit.jsonl.3", "gz", gzip), ("audit.jsonl.20", "xz", lzma)):
        (site.folder / f"{name}.{suffix}").write_bytes(packer.compress((site.folder / name).read_bytes()))
        (site.folder / name).unlink()
    (site.folder / "audit.jsonl.bak").write_bytes(site.log.read_bytes())
    assert "14 records in 4 files" in site.whole("--includes", 1)
    assert "14 records" in site.whole(*site.folder.glob("audit*[zl]"))
    (site.folder / "audit.jsonl.20.xz").unlink()
    assert site.breaks() == ["audit-2027-01-01.jsonl:1: Removed or moved from before this line: records 5 to 8."]
    (site.folder / "audit.jsonl.3.gz").unlink()
    assert "note: The files begin here. Not in them: records 1 to 8." in site.whole()
    assert site.breaks("--includes", 8) == ["audit.jsonl: Record 8 is not in the log."]


@pytest.mark.parametrize("end", [crash, lambda audit: audit.close()])
def test_a_log_may_be_rotated_while_the_proxy_is_down(site, end):
    audit = site.open()
    audit.commit(audit.add(*record()))
    end(audit)
    site.log.rename(site.folder / "audit.jsonl.1")
    site.whole()
    site.run(1)
    assert site.events() == ["continued", "started", "stopped"]
    site.whole("--includes", 1)


def test_a_log_may_be_copied_and_emptied(site):
    with closing(site.open()) as audit:
        audit.commit(audit.add(*record()))
        (site.folder / "audit.jsonl.1").write_bytes(site.log.read_bytes())
        os.truncate(site.log, 0)
        audit.commit(audit.add(*record()))
    assert "5 records in 2 files" in site.whole()


def test_a_deleted_log_is_made_again(site):
    with closing(site.open()) as audit:
        site.log.unlink()
        audit.tend()
        audit.commit(audit.add(*record()))
    assert "Not in them: record 1." in site.whole()


@pytest.mark.parametrize("seed", range(3))
def test_writers_follow_each_other_through_rotations_and_crashes(site, seed):
    chance = random.Random(seed)
    audits, written = [site.open() for _ in range(3)], 0
    for step in range(1500):
        which, act = chance.randrange(3), chance.random()
        if act < 0.03 and site.log.exists():
            site.log.rename(site.folder / f"audit.jsonl.{step}")
        elif act < 0.08:
            crash(audits[which])
            audits[which] = site.open()
        elif act < 0.15:
            audits[which].tend()
        else:
            audits[which].commit(audits[which].add(*record()))
            written += 1
    for audit in audits:
        audit.close()
    assert "note" not in site.whole("--includes", 1)
    assert json.loads(site.command("report", "--json")[1])["statements"] == written


def test_processes_share_one_chain_though_one_is_killed(site):
    victim = writer(site, 20_000)
    others = [writer(site, 1500) for _ in range(2)]
    try:
        wait_for(lambda: site.log.exists() and site.log.stat().st_size > 500_000)
        site.log.rename(site.folder / "audit.jsonl.1")
    finally:
        victim.send_signal(signal.SIGKILL)
        victim.wait()
        assert [other.wait(120) for other in others] == [0, 0]
    assert site.whole("--includes", 1, "--includes", 3004).count("\nchain ") <= 1


def test_a_writer_that_was_alone_lets_a_newcomer_in(site):
    with closing(site.open()) as audit:
        audit.turns.keep_while_alone()
        assert audit.turns.is_kept
        newcomer = writer(site, 500)

        def has_ended():
            for _ in range(20):
                audit.commit(audit.add(*record()))
            audit.turns.keep_while_alone()
            return newcomer.poll() == 0

        wait_for(has_ended)
        audit.turns.keep_while_alone()
        assert audit.turns.is_kept
    site.whole("--includes", 504)


def test_on_standard_output_each_process_has_a_chain(site):
    reading, writing = os.pipe()
    processes = [writer(site, 300, "stdout", stdout=writing) for _ in range(2)]
    os.close(writing)
    with open(reading, "rb") as pipe:
        collected = pipe.read()
    assert [process.wait(60) for process in processes] == [0, 0]
    command = [sys.executable, SQLWEIR, "audit", "verify", "-", "--key-file", site.state / "signing.key"]
    verified = subprocess.run(command, input=collected, capture_output=True, check=True)
    assert verified.stdout.count(b"records 1 to 302, where a process stopped") == 2
    site.log.write_bytes(collected.split(b"\n", 10)[-1])
    assert site.breaks(site.log)
    site.whole(site.log, "--excerpt")


def test_other_output_in_the_same_pipe_tears_no_line_of_a_shared_write(site):
    reading, writing = os.pipe()
    audit, collected = AuditLog(Path(f"/dev/fd/{writing}"), site.state, KEY), b""
    tickets = [audit.add(*record()) for _ in range(5000)]  # many times what a pipe holds
    os.set_blocking(writing, False)
    with open(reading, "rb", buffering=0) as pipe, ThreadPoolExecutor() as threads:
        written = threads.submit(audit.commit, tickets[0])
        written.add_done_callback(lambda _: audit.close())
        while b'"stopped"' not in collected[-1000:]:
            collected += pipe.read(1 << 16)
            with suppress(BlockingIOError):
                os.write(writing, b"a warning, as with 2>&1\n")
    os.close(writing)
    site.log.write_bytes(b"".join(line for line in collected.splitlines(keepends=True) if line.startswith(b"{")))
    assert "5,002 records" in site.whole(site.log)


def test_a_full_disk_refuses_leaves_no_half_line_and_loses_no_event(site):
    with closing(site.open()) as audit:
        audit.commit(audit.add(*record()))
        with room_for(site.log.stat().st_size + 20):
            for _ in range(3):
                with pytest.raises(Refusal, match="unavailable"):
                    audit.commit(audit.add(*record()))
            audit.event("revoked", kind="user", name="hal")
            assert audit.failing
        audit.tend()
        assert not audit.failing
    assert site.events() == ["started", "resumed", "revoked", "stopped"]
    assert "refused without a record: 3." in site.whole()


def test_lines_that_share_a_write_are_all_there_or_all_refused(site):
    with closing(site.open()) as audit:
        before = site.log.stat().st_size
        tickets = [audit.add(*record()) for _ in range(3)]
        audit.commit(tickets[0])
        after = site.log.stat().st_size
        for ticket in tickets:
            audit.commit(ticket)
        assert len(site.lines()) == 4 and site.log.stat().st_size == after

        tickets = [audit.add(*record()) for _ in range(4)]
        with room_for(2 * after - before), pytest.raises(Refusal):
            audit.commit(tickets.pop())
        audit.commit(audit.add(*record()))  # the log works again, which must not pass for the others' success
        for ticket in tickets:
            with pytest.raises(Refusal):
                audit.commit(ticket)
    assert len(site.lines()) == 7
    assert "refused without a record: 4." in site.whole()


def test_a_line_that_was_written_is_not_refused_for_a_later_one(site):
    with closing(site.open()) as audit:
        ticket = audit.add(*record())
        audit.commit(audit.add(*record()))
        with room_for(site.log.stat().st_size), pytest.raises(Refusal):
            audit.commit(audit.add(*record()))
        audit.commit(ticket)
    assert "refused without a record: 1." in site.whole()


def test_any_failure_of_a_shared_write_refuses_the_others(site):
    with closing(site.open()) as audit:
        first, second = (audit.add(*record()) for _ in range(2))
        descriptor, audit._descriptor = audit._descriptor, None
        with pytest.raises(TypeError):
            audit.commit(first)
        audit._descriptor = descriptor
        with pytest.raises(Refusal):
            audit.commit(second)


def test_a_full_log_may_be_moved_away(site):
    with closing(site.open()) as audit:
        for _ in range(5):
            audit.commit(audit.add(*record()))
        with room_for(site.log.stat().st_size):
            with pytest.raises(Refusal):
                audit.commit(audit.add(*record()))
            site.log.rename(site.folder / "audit.jsonl.1")
            audit.commit(audit.add(*record()))
    site.whole("--includes", 1)


def test_a_proxy_that_starts_on_a_full_disk_waits_for_room(site):
    site.run(1)
    with room_for(site.log.stat().st_size):
        audit = site.open()
    assert audit.failing
    audit.close()
    assert site.events()[2:] == ["resumed", "started", "stopped"]
    site.whole()


def test_a_new_key_begins_a_new_chain(site):
    (site.folder / "old.key").write_bytes(b"o" * 32 + b"\n")
    site.run(3, key=b"o" * 32)
    site.run(1)
    assert site.breaks() == ["audit.jsonl:1: From here, records are forged or sealed with another key. Give that with --key-file."]  # fmt: skip
    assert "8 records" in site.whole("--key-file", site.folder / "old.key", "--key-file", site.state / "signing.key")


def test_a_key_file_serves_as_it_was_given_to_the_proxy(site):
    (site.folder / "secret").write_bytes(KEY + b"\n")
    site.run(1, key=KEY + b"\n")
    assert "3 records" in site.whole("--key-file", site.folder / "secret")


@pytest.mark.parametrize(("action", "reader"), [("verify", "audit.verify"), ("report", "cli.audit")])
def test_a_rotation_during_the_reading_is_not_taken_for_lost_records(site, monkeypatch, action, reader):
    def rotate(name):
        site.log.rename(site.folder / name)
        site.run(1)

    def read_and_rotate(path):
        yield from lines_of(path)
        rotate("audit.jsonl-2")

    site.run(1)
    rotate("audit.jsonl-1")
    monkeypatch.setattr(f"sqlweir_proxy.{reader}.lines_of", read_and_rotate)
    assert site.command(action) == (1, "audit.jsonl was rotated while the log was being read. Run the command again.\n")


def test_a_long_log_is_streamed(site):
    sealer = Sealer(KEY)
    position = sealer.new_chain()
    with site.log.open("wb") as log:
        for _ in range(10_000):
            line, position = sealer.seal([b'{"padding":"%b"' % (b"x" * 2000)], position)
            log.write(line)
    site.whole(Path(__file__).with_name("format-1.jsonl"))  # imports the command
    tracemalloc.start()
    try:
        assert "10,000 records" in site.whole(site.log, "--key-file", site.state / "signing.key")
        assert tracemalloc.get_traced_memory()[1] < site.log.stat().st_size / 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent", None, "Cannot read absent: No such file or directory."),
        ("state", None, "Cannot read state: Is a directory."),
        ("empty", b"", "There is no audit record to verify."),
        ("a.gz", b"plain", "Cannot read a.gz: Not a gzipped file"),
        ("b.gz", gzip.compress(b"\n" * 99)[:-9], "Cannot read b.gz: Compressed file ended"),
        ("c.zst", b"", "compressed with zstd"),
        ("noise", b"x\n" * 500, "500 breaks, of which the first 50 are shown"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_log_is_named(site, name, content, message):
    if content is not None:
        (site.folder / name).write_bytes(content)
    status, printed = site.command("verify", site.folder / name)
    assert status == 1 and message in printed


def test_verify_makes_no_key_and_needs_only_the_server_section(site):
    site.run(1)
    (site.folder / "sqlweir.toml").write_text("[roles.a]\nmisspelt = 1")
    site.whole()
    (site.folder / "sqlweir.toml").write_text('[server]\naudit = "stdout"')
    assert "Name the files" in site.command("verify")[1]
    (site.state / "signing.key").unlink()
    assert site.command("verify") == (1, "server.state: Cannot read state/signing.key, which the proxy makes when it starts.\n")  # fmt: skip
    assert not (site.state / "signing.key").exists()


def test_a_key_that_cannot_be_reached_is_not_called_missing(site):
    site.run(1)
    (key := site.state / "signing.key").unlink()
    key.symlink_to(key)  # a closed folder would not stop root
    cause = f"signing.key: {os.strerror(errno.ELOOP)}."
    assert cause in site.command("verify")[1]
    (site.folder / "sqlweir.toml").write_text(f'[server]\ntls_cert = "{key}"\ntls_key = "{key}"')
    assert cause in site.command("verify")[1]
