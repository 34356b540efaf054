"""The user's dictionary, stop words and keywords, from wherever the engine can read them."""

import yaml

from textcls_spark.errors import UsageError
from textcls_spark.features import keywords
from textcls_spark.io.engine import Engine
from textcls_spark.io.word_lists import parse_dictionary, parse_stop_words
from textcls_spark.settings import Settings
from textcls_spark.text.analyzer import Analyzer


def build_analyzer(engine: Engine, settings: Settings, is_short: bool) -> Analyzer:
    def read_list(path: str | None) -> str:
        return engine.get_file_system(path).read_text(path) if path else ""

    text = settings.text
    if text.stop_words == "iso":
        from stopwordsiso import stopwords

        stop_words = tuple(sorted(stopwords(["zh", "en"])))
    else:
        stop_words = parse_stop_words(read_list(text.stop_words))
    dictionary = read_list(text.user_dictionary)
    entries = tuple(filter(None, map(str.strip, dictionary.splitlines())))
    if text.revision > 1:
        entries = parse_dictionary(dictionary, text.user_dictionary or "")
    analyzer = Analyzer(
        **text.model_dump(exclude={"char_ngrams", "user_dictionary", "stop_words"}),
        char_ngrams=is_short if text.char_ngrams is None else text.char_ngrams,
        user_dictionary=entries + keywords.build_dictionary_entries(settings),
        stop_words=stop_words,
    )
    if keywords.list_keywords(settings):
        keywords.check_single_terms(analyzer, settings)
    return analyzer


def load_keywords(engine: Engine, settings: Settings) -> Settings:
    """Return `settings` with the content of `keywords.file` merged into `keywords.words`."""
    if path := settings.keywords.file:
        try:
            words = yaml.load(engine.get_file_system(path).read_text(path), yaml.BaseLoader)
        except yaml.YAMLError:
            words = None
        if not isinstance(words, dict):
            raise UsageError(
                f"{path} must be YAML with a line for each class, as in 体育: [足球, 冠军]. "
                "The colon is the English one, with a space after it."
            )
        settings = settings.with_changes(
            {"keywords.file": None, "keywords.words": words | settings.keywords.words}
        )
    if "keywords" in settings.list_active_sections() and not keywords.list_keywords(settings):
        raise UsageError("The keywords classifier needs its words. Give --keywords FILE.yaml.")
    return settings
