<?php
// Usage: php pdo_client.php emulated|native, for the kind of prepared statements.

function show(...$fields) {
    echo implode("\t", $fields), "\n";
}

$env = getenv();
$tls = isset($env["DB_CA"]) ? [PDO::MYSQL_ATTR_SSL_CA => $env["DB_CA"]] : [];
$db = new PDO(
    "mysql:host=$env[DB_HOST];port=$env[DB_PORT];dbname=$env[DB_DATABASE];charset=utf8mb4",
    $env["DB_USER"],
    $env["DB_PASSWORD"],
    [PDO::ATTR_EMULATE_PREPARES => $argv[1] === "emulated"] + $tls,
);

show("tables", ...$db->query("SHOW TABLES")->fetchAll(PDO::FETCH_COLUMN));

$query = $db->prepare($env["QUERY"]);
$query->execute([$env["TEXT"], 1, 7]);
foreach ($query->fetchAll(PDO::FETCH_NUM) as $row) {
    show("row", ...$row);
}

try {
    $db->query($env["REFUSED"]);
} catch (PDOException $error) {
    show("refusal", $error->errorInfo[1], $error->errorInfo[2]);
}

$db->beginTransaction();
show("count", $db->query($env["COUNT"])->fetchColumn());
$db->commit();

show("tls", $db->query($env["TLS_STATUS"])->fetchColumn(1));
