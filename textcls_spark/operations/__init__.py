"""The passes over a table that the workflows and the estimators share, on either engine."""
