"""Settings for feature extraction."""

from typing import Literal

from pydantic import model_validator

from textcls_spark.settings.section import Section, declare_setting

# The `text` settings that format 1 models and stages do not store, with the values they imply.
FORMAT_1_TEXT = {
    "fold_compatibility": False,
    "unescape_html": False,
    "join_spaces": False,
    "revision": 1,
}


class TextSettings(Section):
    """Text normalization and tokenization."""

    fold_width: bool = declare_setting(
        True, "Convert full-width letters, digits and symbols to half-width."
    )
    fold_case: bool = declare_setting(True, "Convert letters to lowercase.")
    fold_traditional: bool = declare_setting(True, "Convert Traditional characters to Simplified.")
    fold_compatibility: bool = declare_setting(
        True, "Apply NFKC to other compatibility characters, such as Kangxi radicals."
    )
    unescape_html: bool = declare_setting(True, "Decode HTML entities.")
    join_spaces: bool = declare_setting(True, "Drop spaces next to a Chinese character.")
    mask_private: bool = declare_setting(
        True, "Replace contact details and credentials by placeholders."
    )
    revision: int = declare_setting(
        2, "The revision of the masking and dictionary rules. Stored with the model.", ge=1, le=2
    )
    char_ngrams: bool | None = declare_setting(
        None, "Add character 1-2-grams. Unset: if documents average under 3,000 bytes."
    )
    user_dictionary: str | None = declare_setting(
        None, "A UTF-8 file of `word [count] [tag]` lines, as for jieba.", flag="--user-dict"
    )
    stop_words: str | None = declare_setting(
        None,
        "A UTF-8 file with a word on each line, or `iso` for stopwordsiso's Chinese and English.",
        flag="--stop-words",
    )


class SelectionSettings(Section):
    """Feature selection."""

    score: Literal["chi", "chi-tf", "ig", "mi", "df", "tfidf", "random"] = declare_setting(
        "chi", "The score that ranks the terms.", flag="--score"
    )
    scope: Literal["global", "per-class"] = declare_setting(
        "global", "One ranking, or one for each class."
    )
    terms: int = declare_setting(
        500_000, "The number of terms in the global scope.", flag="--terms", ge=1, le=10_000_000
    )
    terms_per_class: int = declare_setting(
        10_000, "The number of terms per class in the per-class scope.", ge=1
    )
    combine: Literal["max", "mean"] = declare_setting(
        "max",
        "A term's global score: the maximum over classes, or the mean weighted by class size.",
    )
    priors: Literal["sizes", "uniform"] = declare_setting("sizes", "The class priors of `ig`.")
    min_df: int | None = declare_setting(
        None, "The minimum document frequency of a term. Unset: 5 for `mi`, else 1.", ge=1
    )
    guard_rare_terms: bool = declare_setting(
        True,
        "Weight CHI by DF, and rank terms in under 5 documents last. `features` turns it off.",
    )
    drop_identifiers: bool = declare_setting(
        True, "Drop identifier-like words that only one document has. Off with `text.mask_private`."
    )
    seed: int = declare_setting(0, "The seed of `random`.", ge=0, lt=2**31)

    @property
    def effective_min_df(self) -> int:
        return self.min_df or (5 if self.score == "mi" else 1)

    @model_validator(mode="after")
    def _check_score_scope(self) -> "SelectionSettings":
        if self.score == "ig" and self.scope == "per-class":
            raise ValueError("ig has no score for a single class; use scope=global or score=chi")
        return self


class WeightingSettings(Section):
    """TF-IDF."""

    tf: Literal["count", "share", "log", "binary"] = declare_setting(
        "log", "A term's count n, n over the document's length, 1 + ln n, or 1."
    )
    idf: Literal["smooth", "plain", "none"] = declare_setting(
        "smooth", "1 + ln((N + 1) / (df + 1)), log10(N / df), or 1."
    )
    norm: Literal["l2", "none"] = declare_setting(
        "l2", "Whether each vector is scaled to unit length."
    )


class EmphasisSettings(Section):
    """Classifier-specific scaling of TF-IDF, which `vectorize` does not apply."""

    concentration: float = declare_setting(
        0.5,
        "The exponent of a term's concentration in few classes; 0 disables it.",
        tuned=True,
        ge=0,
        le=4,
    )
    smoothing: float = declare_setting(
        1.0,
        "Pseudo-documents per term, spread over the classes, for `concentration`.",
        tuned=True,
        gt=0,
    )
    idf_power: float = declare_setting(1.0, "The exponent of IDF.", tuned=True, ge=0, le=4)
    lead: float = declare_setting(
        0.4, "The weight of the added vector of the first 150 characters.", tuned=True, ge=0
    )


class DenseSettings(Section):
    """Features beside the terms: `input.feature_cols`, and a frozen pretrained encoder."""

    encoder: str | None = declare_setting(
        None,
        "A model's name on the Hugging Face Hub, or its directory.",
        flag="--encoder",
        min_length=1,
    )
    max_tokens: int = declare_setting(128, "The encoder reads this many tokens of a text.", ge=4)
    encoder_weight: float = declare_setting(
        1.0, "The norm of the embedding, beside the terms' norm of 1.", tuned=True, gt=0
    )
    column_weight: float = declare_setting(
        0.5, "The norm of the feature columns together.", tuned=True, ge=0
    )
    distill: bool = declare_setting(
        False,
        "Label the --unlabelled documents with these features, and store a model of terms alone.",
        flag="--distill",
    )
