from tests.support import cli


def test_the_help_of_build_has_the_common_options_first_and_the_rest_by_topic():
    sections = {part.partition(":")[0]: part for part in cli("build", "--help").out.split("\n\n")}
    titles = list(sections)
    assert titles.index("Common options") == titles.index("Arguments") + 1
    assert all(flag in sections["Common options"] for flag in ("--output", "--recipe", "--validation "))
    assert "--test-speakers" in sections["Which clips are held out"]


def test_the_list_of_commands_cuts_no_summary_short(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    commands = cli("--help").out.partition("Commands:")[2].strip().splitlines()
    assert len(commands) > 10
    assert [line for line in commands if line.endswith("...")] == []


def test_the_help_leads_from_recordings_to_a_trainer():
    assert "\n    tts-corpus build recordings -o voice --for piper\n" in cli("--help").out
    assert "long recordings" in cli("build", "--help").out.partition("Common options")[0]
