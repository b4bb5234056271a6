"""What users get back: the result, the summary and their figures."""
