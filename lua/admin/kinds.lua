-- What the scripts in this folder need to know of each kind of record. Its keys are in the table of
-- redstore/admin/kinds.py. Each kind has
--   owner(id)                its user, or false
--   entries(id, user)        the index entries that must lead to it, as { sorted set, member }
--   list(id, user, expires)  writes those entries
--   delete(id, user, reason) removes it with them, and voids a turn that may have read it
-- and may have
--   stamp(id)                if it can be read in pages: text that holds while those fit together
--   largest(id)              the size of its list's largest item, for lib/page
--   renew(id, token)         gives an imported copy an identity that no reader has cached
--   merge(id, staged)        in place of `delete`: joins an imported copy to the stored one, and
--                            returns whether that added anything
--   torn(id)                 if it has lost a part: a function that makes the rest usable again,
--                            or true if it has to be written anew, at the same `revision(id)`
--   derived                  the parts that an import works out, by `derive(key_of, part, items)`
--                            for each page that it writes; `lacks(key_of)` if they fall short
--   main                     the part without which it does not exist, if not the first
--   count(id)                if a user can own it: how many things it holds, by name
local base = require("lib/base")
local kinds = {
  slot = require("admin/kinds/slot"),
  session = require("admin/kinds/session"),
  mailbox = require("admin/kinds/mailbox"),
  outbox = require("admin/kinds/outbox"),
  dead = require("admin/kinds/dead"),
  result = require("admin/kinds/result"),
  seen = require("admin/kinds/seen"),
  thread = require("admin/kinds/thread"),
  item = require("admin/kinds/item"),
  memory = require("admin/kinds/memory"),
}

-- The key without which a record does not exist.
local function main(kind, id)
  return base.key(kinds[kind] and kinds[kind].main or kind, id)
end

return { of = kinds, main = main }
