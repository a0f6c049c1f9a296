"""Asks the C core about results that the caller has computed itself."""
