import os
import shutil
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from remotetrial.errors import ConfigError
from remotetrial.template import Template
from tests.support.needs import need

FOLDER = "/out put/*'$x"
SHOW = r"env printf '%s\0' start "  # through env, so that no builtin is involved
TRICKY = [*"'\"\\$`;&|<>(){}[]*?~!#= \t\n\r\x01\x7fé-a", "$(echo x)", "{{b}}", "${b}", "_rt0"]
texts = st.lists(st.sampled_from(TRICKY) | st.characters(codec="utf-8", min_codepoint=1)).map(
    "".join
)


@pytest.fixture(scope="module", params=["bash", "dash"])
def shell(request):
    need(request.param, shutil.which(request.param), f"install {request.param}")
    return request.param


def output(argv):
    environ = {"PATH": os.environ["PATH"], "REMOTETRIAL_OUTPUT_DIR": FOLDER, "PYTHONPATH": "/l b"}
    done = subprocess.run(argv, env=environ, capture_output=True, stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode()


def words(shell, command, **parameters):
    script = Template(command).render(parameters).script
    return output([shell, "-c", script]).split("\0")[1:-1]


@settings(max_examples=40)
@given(value=texts)
@example(value="")
@example(value="".join(TRICKY))
def test_a_value_is_one_word_of_text_wherever_it_stands(shell, value):
    places = {
        "{{a}}": value,
        "x{{ a }}{{a}}y": f"x{value}{value}y",
        "'{{a}}'": value,
        "'\"{{a}}\\'": f'"{value}\\',
        '"\'{{a}}\\""': f"'{value}\"",
        '"\\${{a}}\\\\{{a}}"': f"${value}\\{value}",
        '"$unset{{a}}${unset:-"}"}{{a}}"': f"{value}}}{value}",
        '"$(printf %s. {{a}} \'{{a}}\' "{{a}}")"': f"{value}." * 3,
        '"$( (case x in x) printf %s. {{a}};; esac); printf %s. {{a}}){{a}}"': (
            f"{value}.{value}.{value}"
        ),
        '"$(case x in x) printf %s. {{a}};; (y) :;; esac){{a}}"': f"{value}.{value}",
        '"$((1 + (2)))`echo x`{{a}}"': f"3x{value}",
        '"$variable"': value,
    }
    command = "# it's\n: <<'END'\n\"\nEND\nvariable={{a}}; " + SHOW + " ".join(places)
    assert words(shell, command, a=value, b="other") == list(places.values())


FRAGMENTS = [
    *[" ", " ", "\t", "\\\n", "x", "-", "=", "é", "\r", "#", "''", "\\ ", "\\'", "'\\'", "%", ","],
    *['"\\x\\$"', "'$*'", '"\n"', "{{a}}", "'{{a}}'", '"{{a}}"', "{{output_dir}}", "]", "^"],
    *[" {{args}} ", " {{flags}} ", '"{{overrides}}"', "'{{args}}'"],
]


@settings(max_examples=80)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join), st.none() | texts)
def test_argv_is_what_the_shell_passes(shell, tail, value):
    if "\n" in tail:  # a comment would swallow half of a quoted line break
        tail = tail.replace("#", "x#")
    rendered = Template(SHOW + tail + "\n").render({"a": value})
    argv = ["".join(FOLDER if p is None else p for p in word) for word in rendered.argv]
    assert output(argv) == output([shell, "-c", rendered.script])


@pytest.mark.parametrize(
    "command",
    [
        *["echo a", "cd a", "time p", "exit 3", "'exec' p", "X=1 p", "! p", "{{a}} b", "p\nq"],
        *["p ~", "p a=~/b", "p *", "p a?", "p [a]", "p {a,b}", "p $X", 'p "$X"', "p `q`", "p \\"],
        *["p >f", "p 2>&1", "p <f", "p;", "p &", "p | q", "(p)", "p 'open", "env PYTHONPATH=. p"],
    ],
)
def test_shell_syntax_gets_no_argv(command):
    assert Template(command).render({"a": "x"}).argv is None


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("cat <<END\n{{a}}\nEND", "here-document"),
        ("cat <<-'A' <<B\n\tA\n{{a}}\nB", "here-document"),
        ('p "$(cat <<END\n{{a}}\nEND\n)"', "here-document"),
        ("cat <<{{a}}", "delimiter"),
        ("p $(({{a}} + 1))", "arithmetic"),
        ('p "$[{{a}}]"', "arithmetic"),
        ("(( $(p {{a}}) ))", "arithmetic"),
        ("for ((i = 0; i < {{a}}; i++)); do p; done", "arithmetic"),
        ("if [[ x && {{a}} -gt 1 ]]; then p; fi", "arithmetic"),
        ("let x={{a}}", "arithmetic"),
        ("x[{{a}}]=1", "arithmetic"),
        ("x=([{{a}}]=1)", "arithmetic"),
        ("p ${x:{{a}}}", "inside ${...}"),
        ('p "`q {{a}}`"', "backticks"),
        ("p $'{{a}}'", "inside $'...'"),
        ("p ${{ a }}", "Leave the $ out"),
        ('p "\\{{a}}"', "two backslashes"),
        ("p >&{{a}}", "expands twice"),
        ("X={{flags}} p", "several words"),
        ("p '{{a}}", "' is never closed"),
        ("p $(q {{a}}", "$( is never closed"),
        ("$(" * 5000, "nested too deeply"),
        (" \n", "empty"),
        ("p \0", "NUL"),
    ],
    ids=lambda text: repr(text[:30]),
)
def test_refuses_with_the_cause(command, why):
    with pytest.raises(ConfigError) as caught:
        Template(command)
    assert why in str(caught.value)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*TRICKY, "<<", "$(", "((", "${", "case ", "[[ "])).map("".join))
def test_any_text_is_a_template_or_a_config_error(command):
    try:
        script = Template(command).render({"b": "VALUE"}).script
    except ConfigError as error:
        assert str(error).startswith("command: ")
    else:
        assert "VALUE" not in script.removeprefix("_rt0=VALUE; ")


def test_bash_only_places_that_keep_text():
    command = SHOW + '$\'\\\'\'{{a}} "$(cat <<<{{a}})" "$([[ {{a}} == a* ]] && cat <(echo {{a}}))"'
    assert words("bash", command, a="a *") == ["'a *", "a *", "a *"]


def test_values_are_spelt_as_documented(shell):
    values = {"a": 0.0, "b": True, "c": None, "d": [1, "é"], "e.f": 1e-5, "g": {"h": {"i": 2}}}
    command = SHOW + "{{a}} {{b}} {{c}} {{d}} {{e.f}} {{g.h.i}} {{g.h}} {{output_dir}}/x"
    assert words(shell, command, **values) == [
        *["0.0", "True", "None", '[1,"é"]', "1e-05", "2", '{"i":2}', f"{FOLDER}/x"]
    ]


def test_other_braces_are_left_alone(shell):
    command = SHOW + "'{{.Id}}' '{\"x\":{\"y\":{{a}}}}' '{''{b}}' \\{{b}} # {{b}}"
    assert words(shell, command, a=1) == ["{{.Id}}", '{"x":{"y":1}}', "{{b}}", "{{b}}"]


def test_quoted_args_survive_an_inner_shell(shell):
    command = f'sh -c "{SHOW} {{{{args}}}}"'
    assert words(shell, command, a="it's $x", b=1) == ["--a=it's $x", "--b=1"]


@pytest.mark.parametrize(
    ("prefix", "path"),
    [
        ("PYTHONPATH=.", ".:/l b"),
        ("export A=1 PYTHONPATH={{a}};", "x y:/l b"),
        ("env PYTHONPATH='.'", ".:/l b"),
        ("PYTHONPATH=$PYTHONPATH:.", "/l b:."),
        ("PYTHONPATH=", ""),
    ],
)
def test_setting_pythonpath_keeps_what_trials_import(shell, prefix, path):
    script = Template(f"{prefix} printenv PYTHONPATH").render({"a": "x y"}).script
    assert output([shell, "-c", script]) == f"{path}\n"


def test_a_literal_command_has_no_placeholders():
    template = Template("p '{{a}}' \"{{args}}\"", literal=True)
    template.check(["args"])
    rendered = template.render({"a": 1})
    assert rendered.script == "p '{{a}}' \"{{args}}\""
    assert rendered.argv == [["p"], ["{{a}}"], ["{{args}}"]]


def test_check_names_the_mistake():
    template = Template("p {{batch_size}} {{model.depth}} {{args}} {{output_dir}}")
    template.check(iter(["batch_size", "model"]))
    with pytest.raises(ConfigError, match=r"did you mean \{\{batchsize\}\}"):
        template.check(["batchsize", "model"])
    with pytest.raises(ConfigError, match=r"model.depth.*there are: batch_size\)"):
        template.check(["batch_size"])
    with pytest.raises(ConfigError, match="`flags` is named like the placeholder"):
        template.check(["batch_size", "model", "flags"])


@pytest.mark.parametrize(
    ("value", "why"),
    [({}, "names no parameter"), ({"b": "\0"}, "NUL"), ({"b": "\ud800"}, "broken")],
)
def test_render_refuses_what_it_cannot_pass(value, why):
    with pytest.raises(ConfigError, match=why):
        Template("p {{a.b}}").render({"a": value})


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("python3 train.py {{args}}", "python3"),
        ("nvidia-smi && python3 x.py", "nvidia-smi"),
        ("set -e\ncd src; A=1 exec 'my python' x.py >log", "my python"),
        (">log ./run.sh", "./run.sh"),
        ("cd src && ./run.sh", None),
        ("source env/bin/activate && python x.py", None),
        ("PATH=/opt/bin python x.py", None),
        ("$PYTHON x.py", None),
        ("{{program}} x.py", None),
    ],
)
def test_program(command, program):
    assert Template(command).program == program
