package soak_test

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	// A bulk transfer changes every account up to lastInBulk, and no other transfer changes that one.
	lastInBulk = 20000
	// The accounts after it never change, so only the snapshot can bring them.
	accounts       = lastInBulk + 100
	openingBalance = 1000
	totalBalance   = accounts * openingBalance
	seats          = 20
)

// bank is the load of a copy in SQL. None of its transactions changes the sum of
// the balances, or that of the ledger, which has no key and many equal rows.
type bank struct {
	t      *testing.T
	server *testserver.MySQL
	// moves is what the source has committed as SUM(moves), which only rises.
	moves atomic.Int64

	writing    sync.Mutex // guards all below, and restarts of the server
	random     *rand.Rand
	writer     *sql.DB
	migrations int
}

func openBank(t *testing.T, random *rand.Rand, server *testserver.MySQL) *bank {
	server.Exec(t, "", "CREATE DATABASE bank")
	writer, err := sql.Open("mysql", server.AdminDSN("bank")+"&multiStatements=true")
	require.NoError(t, err)
	t.Cleanup(func() { _ = writer.Close() })
	b := &bank{t: t, server: server, random: random, writer: writer}
	b.exec(`CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT NOT NULL, moves INT NOT NULL);
		CREATE TABLE ledger (branch INT, amount INT, memo VARCHAR(8));
		CREATE TABLE seats (id INT PRIMARY KEY, holder VARCHAR(20) NOT NULL UNIQUE);
		INSERT INTO accounts (id, balance, moves)
			WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 199)
			SELECT 1 + a.i * 200 + b.i AS id, %d, 0 FROM n a, n b HAVING id <= %d ORDER BY id;
		INSERT INTO ledger SELECT -1, 0, NULL FROM accounts LIMIT 50;
		INSERT INTO seats SELECT id, CONCAT('holder', id) FROM accounts WHERE id <= %d`, openingBalance, accounts, seats)
	return b
}

func (b *bank) exec(format string, args ...any) {
	statements := fmt.Sprintf(format, args...)
	_, err := b.writer.Exec(statements)
	require.NoError(b.t, err, "%.300s", statements)
}

// step makes one random change.
func (b *bank) step() {
	b.writing.Lock()
	defer b.writing.Unlock()
	switch choice := b.random.IntN(400); {
	case choice == 0:
		b.bulkTransfer()
	case choice < 16:
		b.migrate()
	case choice < 70:
		b.swapSeats()
	case choice < 90:
		b.renumber()
	case choice < 130:
		b.settle()
	default:
		b.transfer()
	}
}

// account is often one of a few, so that a batch changes it several times.
func (b *bank) account() int {
	return 1 + b.random.IntN([]int{10, lastInBulk - 1}[b.random.IntN(2)])
}

func (b *bank) transfer() {
	branch, amount := b.random.IntN(5), 1+b.random.IntN(3)
	const leg = `UPDATE accounts SET balance = balance + %d, moves = moves + 1 WHERE id = %d;
		INSERT INTO ledger (branch, amount, memo) VALUES (%d, %[1]d, 'open');`
	b.exec("BEGIN;%s%sCOMMIT", fmt.Sprintf(leg, -amount, b.account(), branch), fmt.Sprintf(leg, amount, b.account(), branch))
	b.moves.Add(2)
}

// bulkTransfer is out of balance until its last row.
func (b *bank) bulkTransfer() {
	b.exec(`BEGIN;
		UPDATE accounts SET balance = balance - 1, moves = moves + 1 WHERE id < %d;
		UPDATE accounts SET balance = balance + %[1]d - 1, moves = moves + 1 WHERE id = %[1]d;
		COMMIT`, lastInBulk)
	b.moves.Add(lastInBulk)
}

// payRun is many transfers, none of which changes the accounts of another.
func (b *bank) payRun() {
	const each = 250
	for first := 1; first+each <= lastInBulk; first += each {
		b.exec(`BEGIN;
			INSERT INTO ledger (branch, amount, memo) VALUES (-2, 1, 'run'), (-2, -1, 'run');
			UPDATE accounts SET balance = balance + IF(id %% 2, 1, -1), moves = moves + 1 WHERE id >= %d AND id < %d;
			COMMIT`, first, first+each)
		b.moves.Add(each)
	}
}

// settle changes and deletes some of the ledger's equal rows. Each amount has as many rows as its opposite.
func (b *bank) settle() {
	branch, amount := b.random.IntN(5), 1+b.random.IntN(3)
	b.exec(`BEGIN;
		UPDATE ledger SET memo = 'OPEN' WHERE branch = %d LIMIT 2;
		DELETE FROM ledger WHERE branch = %[1]d AND amount = %d LIMIT %d;
		DELETE FROM ledger WHERE branch = %[1]d AND amount = -%[2]d LIMIT %[3]d;
		COMMIT`, branch, amount, 1+b.random.IntN(16))
}

// renumber swaps the keys of two accounts.
func (b *bank) renumber() {
	b.exec(`BEGIN;
		UPDATE accounts SET id = 0 WHERE id = %d;
		UPDATE accounts SET id = %[1]d WHERE id = %d;
		UPDATE accounts SET id = %[2]d WHERE id = 0;
		COMMIT`, b.account(), b.account())
}

// swapSeats swaps two unique values, and may change the letter case of one.
func (b *bank) swapSeats() {
	b.exec(`BEGIN;
		SELECT holder INTO @a FROM seats WHERE id = %d;
		SELECT holder INTO @b FROM seats WHERE id = %d;
		UPDATE seats SET holder = 'nobody' WHERE id = %[1]d;
		UPDATE seats SET holder = %[3]s(@a) WHERE id = %[2]d;
		UPDATE seats SET holder = @b WHERE id = %[1]d;
		COMMIT`, 1+b.random.IntN(seats), 1+b.random.IntN(seats), []string{"UPPER", "LOWER"}[b.random.IntN(2)])
}

// bankMigrations end with the tables that they began with. Most would fail or do harm if they ran twice.
var bankMigrations = []string{
	"ALTER TABLE accounts ADD tier INT NOT NULL DEFAULT 3",
	"CREATE TABLE archive LIKE ledger; INSERT INTO archive SELECT * FROM ledger",
	"ALTER TABLE seats ADD a INT DEFAULT 1, ADD b INT DEFAULT 2 AFTER id",
	"ALTER TABLE seats RENAME COLUMN a TO b, RENAME COLUMN b TO a",
	"ALTER TABLE ledger ADD day DATE DEFAULT '2024-02-29' FIRST",
	"ALTER TABLE accounts RENAME COLUMN tier TO grade",
	"CREATE TABLE spare SELECT * FROM seats; RENAME TABLE archive TO swapping, spare TO archive, swapping TO spare",
	"ALTER TABLE ledger MODIFY day DATETIME",
	"TRUNCATE spare; INSERT INTO spare (branch) VALUES (1), (1)",
	"ALTER TABLE seats MODIFY a VARCHAR(20), DROP b",
	`CREATE TABLE _seats_gho LIKE seats; ALTER TABLE _seats_gho DROP a; INSERT INTO _seats_gho SELECT id, holder FROM seats;
		RENAME TABLE seats TO _seats_del, _seats_gho TO seats; DROP TABLE _seats_del`,
	"ALTER TABLE accounts DROP grade",
	"ALTER TABLE ledger DROP day",
	"DROP TABLE archive, spare",
}

func (b *bank) migrate() {
	b.exec("%s", bankMigrations[b.migrations%len(bankMigrations)])
	b.migrations++
}
