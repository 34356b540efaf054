"""The decision settings that a new version takes over from the one in use."""

from collections.abc import Mapping

from textcls_spark.model.directory import ModelDirectory
from textcls_spark.progress import log
from textcls_spark.settings import Changes, Settings
from textcls_spark.settings.learning import EXCLUSIVE_SETTINGS, TARGET_SETTINGS, DecisionSettings

_FOCUS_SETTINGS = ("focus", "focus_precision", "focus_recall")


def find_inherited_settings(
    directory: ModelDirectory,
    version: str | None,
    settings: Settings,
    label_map: Mapping[str, str | None] | None = None,
) -> Changes:
    """Return and log the non-default decision settings of `version` that `settings` leaves open."""
    manifest = directory.read_manifest(version) if version else {}
    stored, defaults = manifest.get("settings", {}).get("decision", {}), DecisionSettings()
    given = set(settings.decision.model_fields_set)
    given.update(*(group for group in EXCLUSIVE_SETTINGS if given.intersection(group)))
    has_target = any(getattr(settings.decision, name) for name in TARGET_SETTINGS)
    if has_target or settings.dense.distill or not settings.dense.encoder:
        given.add("encode_below")
    if focus := stored.get("focus"):
        stored["focus"] = (label_map or {}).get(focus, focus)
        # A target for one class says nothing about another.
        if not stored["focus"] or ("focus" in given and settings.decision.focus != stored["focus"]):
            given.update(_FOCUS_SETTINGS)
    inherited = {
        f"decision.{key}": value
        for key, value in stored.items()
        if key not in given and value != getattr(defaults, key, value)
    }
    if inherited:
        listed = " ".join(f"{name}={value}" for name, value in inherited.items())
        log.warning(
            f"Inherited from {version}: {listed}. Give other values to change that, or null, as in "
            f"--set {next(iter(inherited))}=null."
        )
    return inherited
