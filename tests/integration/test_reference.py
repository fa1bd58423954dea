"""The manual pages and the shells' completions agree with each program's --help."""

import re
import shlex
import shutil
import subprocess
from functools import cache

import pytest

from harness import BUILD

REFERENCE = BUILD / "reference"

# zsh completes only at a terminal, so a second zsh types at one, and prints what is offered.
ZSH_SCRIPT = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u -D; source $1/spy"
zpty -w -n shell "$2"$'\t'
zpty -r shell printed '*<<done>>*'
print -r -- $printed
"""
ZSH_SPY = r"""
compadd() {
    if [[ ${@[1,(i)(-|--)]} == *-[OAD]\ * ]]; then builtin compadd "$@"; return; fi
    local -a found
    builtin compadd -O found "$@"
    print -l -- '<<'${^found}'>>'
}
finish() { print '<<done>>' }
comppostfuncs=(finish)
"""


def output_of(*command):
    return subprocess.check_output(command, text=True)


@cache
def help_of(program, *command):
    return output_of(BUILD / "bin" / program, *command, "--help")


def options_in(text):
    return set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", text, re.MULTILINE))


def commands():
    listing = help_of("computectl").split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def offered_by_bash(line, _):
    words = line.split(" ")
    script = f"""source {REFERENCE}/{words[0]}.bash
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _{words[0]} {shlex.join([words[0], words[-1], words[-2]])}
        echo "${{COMPREPLY[@]}}" """
    return set(output_of("bash", "-c", script).split())


def offered_by_fish(line, _):
    script = f"source {REFERENCE}/{line.split()[0]}.fish; complete -C {shlex.quote(line)}"
    return {row.split("\t")[0] for row in output_of("fish", "--no-config", "-c", script).splitlines()}


def offered_by_zsh(line, folder):
    program = line.split()[0]
    shutil.copy(REFERENCE / f"{program}.zsh", folder / f"_{program}")
    (folder / "spy").write_text(ZSH_SPY)
    return set(re.findall(r"<<([\w-]+)>>", output_of("zsh", "-fc", ZSH_SCRIPT, "zsh", folder, line))) - {
        "done"
    }


def test_every_command_has_examples_that_use_its_own_options():
    for command in commands():
        usage, examples = help_of("computectl", command).split("Examples:\n")
        assert re.search(rf"computectl (\S+ \S+ )?{command}\b", examples)
        assert set(re.findall(r" (--[\w-]+)", examples)) <= options_in(usage)


def test_the_manual_pages_have_every_command_and_option():
    def read(program):
        return (REFERENCE / f"{program}.1").read_text().replace("\\-", "-")

    def described(text):
        return set(re.findall(r"\\fB(--[\w-]+)", text))

    assert described(read("computed")) == options_in(help_of("computed"))
    common, *sections = read("computectl").split("\n.SS ")
    assert [section.split()[0] for section in sections] == commands()
    for command, section in zip(commands(), sections, strict=True):
        assert described(common + section) == options_in(help_of("computectl", command))


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
@pytest.mark.parametrize("program", ["computed", "computectl"])
def test_groff_has_no_warning(program):
    result = subprocess.run(["groff", "-man", "-ww", "-z", REFERENCE / f"{program}.1"], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize("offered", [offered_by_bash, offered_by_fish, offered_by_zsh])
def test_a_shell_completes(offered, tmp_path):
    if not shutil.which(offered.__name__.removeprefix("offered_by_")):
        pytest.skip("that shell is not installed")
    assert offered("computed --", tmp_path) == options_in(help_of("computed"))
    assert offered("computectl ", tmp_path) == set(commands())
    assert offered("computectl --json bench --", tmp_path) == options_in(help_of("computectl", "bench"))
    assert offered("computectl explain f --stage ", tmp_path) == {"graph", "schedule", "loops", "source"}
    assert offered("computectl records ", tmp_path) == {"list", "remove", "clear", "export", "import"}


def test_each_value_that_is_offered_is_in_its_options_help():
    arms = re.findall(r"(\w+):(--[\w-]+)\) words='([^']+)'", (REFERENCE / "computectl.bash").read_text())
    assert arms
    for command, option, values in arms:
        (line,) = re.findall(rf"^ +{option} .*", help_of("computectl", command), re.MULTILINE)
        assert all(value in line for value in values.split())
