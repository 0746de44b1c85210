<?php
// Reads two cursors by turns, with a query between, and then an empty one.

$env = getenv();
$db = new mysqli($env["DB_HOST"], $env["DB_USER"], $env["DB_PASSWORD"], $env["DB_DATABASE"], (int) $env["DB_PORT"]);

function cursor($db, $order, $count, &$id) {
    $statement = $db->prepare("SELECT id FROM orders ORDER BY id $order LIMIT ?");
    $statement->attr_set(MYSQLI_STMT_ATTR_CURSOR_TYPE, MYSQLI_CURSOR_TYPE_READ_ONLY);
    $statement->bind_param("i", $count);
    $statement->execute();
    $statement->bind_result($id);
    return $statement;
}

$rising = cursor($db, "ASC", 3, $low);
$falling = cursor($db, "DESC", 3, $high);
while ($rising->fetch() && $falling->fetch()) {
    echo "low\t$low\nhigh\t$high\ncount\t", $db->query($env["COUNT"])->fetch_column(), "\n";
}
echo "empty\t", var_export(cursor($db, "ASC", 0, $none)->fetch(), true), "\n";
