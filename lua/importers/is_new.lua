#!lua flags=no-writes
-- Returns 1 if the record would be copied, else 0. See importers/marks.
return require("importers/marks").is_new() and 1 or 0
