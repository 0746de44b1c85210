-- sysbench calls this hook on an error. If it returns true, the event starts again.
local db, refused

function sysbench.hooks.sql_error_ignorable(error)
  print("refusal\t" .. error.sql_errno .. "\t" .. error.sql_errmsg)
  local first = not refused
  refused = true
  return first
end

function thread_init()
  db = sysbench.sql.driver():connect()

  local tables, names = db:query("SHOW TABLES"), { "tables" }
  for _ = 1, tables.nrows do
    table.insert(names, tables:fetch_row()[1])
  end
  print(table.concat(names, "\t"))
end

function event()
  if not refused then
    db:query(os.getenv("REFUSED"))
  end
  print("count\t" .. db:query_row(os.getenv("COUNT")))
end
