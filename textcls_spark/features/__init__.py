"""Feature extraction: contingency counts, term scores, selection and weighting."""
