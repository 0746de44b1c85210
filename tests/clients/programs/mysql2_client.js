// Usage: node mysql2_client.js query|execute. The first escapes parameters into the text; the second prepares.
const fs = require("node:fs");
const mysql = require("mysql2/promise");

const env = process.env;
const print = (...fields) => console.log(fields.join("\t"));

async function visit(method) {
  const pool = mysql.createPool({
    host: env.DB_HOST,
    port: env.DB_PORT,
    user: env.DB_USER,
    password: env.DB_PASSWORD,
    database: env.DB_DATABASE,
    ssl: env.DB_CA && { ca: fs.readFileSync(env.DB_CA), verifyIdentity: true },
    dateStrings: true,
  });
  const connection = await pool.getConnection();
  const ask = async (sql, values) => (await connection[method](sql, values))[0].map(Object.values);

  print("tables", ...(await ask("SHOW TABLES")).flat());
  for (const row of await ask(env.QUERY, [env.TEXT, 1, 7])) print("row", ...row);
  await ask(env.REFUSED).catch((error) => print("refusal", error.errno, error.message));

  await connection.ping();
  await connection.reset();
  await connection.changeUser({ user: env.DB_USER, password: env.DB_PASSWORD, database: env.DB_DATABASE });
  print("count", ...(await ask(env.COUNT))[0]);
  print("tls", (await ask(env.TLS_STATUS))[0][1]);

  connection.release();
  await pool.end();
}

visit(process.argv[2]);
