"""The declarations, one topic a file. The catalogue imports every module here."""
