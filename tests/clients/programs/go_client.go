package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/go-sql-driver/mysql"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	ctx := context.Background()
	dsn := os.ExpandEnv("$DB_USER:$DB_PASSWORD@tcp($DB_HOST:$DB_PORT)/$DB_DATABASE")
	if file := os.Getenv("DB_CA"); file != "" {
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM(must(os.ReadFile(file)))
		check(mysql.RegisterTLSConfig("proxy", &tls.Config{RootCAs: trusted}))
		dsn += "?tls=proxy"
	}
	db := must(sql.Open("mysql", dsn))
	// One connection, so that the pool cannot hide a broken one by opening another.
	conn := must(db.Conn(ctx))
	check(conn.PingContext(ctx))

	fmt.Print("tables")
	for rows := must(conn.QueryContext(ctx, "SHOW TABLES")); rows.Next(); {
		var name string
		check(rows.Scan(&name))
		fmt.Print("\t", name)
	}
	fmt.Println()

	for rows := must(conn.QueryContext(ctx, os.Getenv("QUERY"), os.Getenv("TEXT"), 1, 7)); rows.Next(); {
		var id int
		var total, placedAt, note string
		check(rows.Scan(&id, &total, &placedAt, &note))
		fmt.Printf("row\t%d\t%s\t%s\t%s\n", id, total, placedAt, note)
	}

	var refusal *mysql.MySQLError
	if _, err := conn.QueryContext(ctx, os.Getenv("REFUSED")); errors.As(err, &refusal) {
		fmt.Printf("refusal\t%d\t%s\n", refusal.Number, refusal.Message)
	}

	var count int
	tx := must(conn.BeginTx(ctx, &sql.TxOptions{ReadOnly: true}))
	check(tx.QueryRow(os.Getenv("COUNT")).Scan(&count))
	check(tx.Commit())
	fmt.Printf("count\t%d\n", count)

	var name, version string
	check(conn.QueryRowContext(ctx, os.Getenv("TLS_STATUS")).Scan(&name, &version))
	fmt.Printf("tls\t%s\n", version)
}
