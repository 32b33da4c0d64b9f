"""The tutorial, from its first line to its last."""

from tests.manual.pages import fenced

PAGE = "docs/tutorial.md"
FILES = {"python": "train.py", "yaml": "config.yml"}


def test_the_tutorial_prints_what_it_shows(reader):
    """Each text block is part of what the commands above it printed."""
    said = ""
    for language, text in fenced(PAGE):
        if language == "sh":
            said = reader.sh(text)
        elif language == "text":
            assert text.strip() in said
        else:
            reader.write(FILES[language], text)
    assert (reader.home / "best/model.json").exists()
