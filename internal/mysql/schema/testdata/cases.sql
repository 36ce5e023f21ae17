== integer limits
CREATE TABLE nums(id INT PRIMARY KEY, t TINYINT, tu TINYINT UNSIGNED, s SMALLINT, su SMALLINT UNSIGNED, m MEDIUMINT, mu MEDIUMINT UNSIGNED, i INT, iu INT UNSIGNED, b BIGINT, bu BIGINT UNSIGNED, flag BOOL, z INT(6) ZEROFILL);

== decimal and float
CREATE TABLE amounts(id INT PRIMARY KEY, price DECIMAL(10,2), whole DECIMAL(20,0), frac DECIMAL(9,9), huge DECIMAL(65,30), f FLOAT, d DOUBLE);

== temporal fractions
CREATE TABLE moments(id INT PRIMARY KEY, d DATE, dt0 DATETIME, dt1 DATETIME(1), dt3 DATETIME(3), dt6 DATETIME(6), t0 TIME, t2 TIME(2), t4 TIME(4), t6 TIME(6));

== zero dates
SET SESSION sql_mode='';
CREATE TABLE legacy(id INT PRIMARY KEY, d DATE NOT NULL, dt DATETIME NOT NULL, dt3 DATETIME(3), ts TIMESTAMP NULL, ts2 TIMESTAMP(2) NULL, y YEAR);

== timestamp session zones
CREATE TABLE visits(id INT PRIMARY KEY, ts TIMESTAMP NULL, ts6 TIMESTAMP(6) NULL, wall DATETIME);

== bit and year
CREATE TABLE masks(id INT PRIMARY KEY, y YEAR, b1 BIT(1), b9 BIT(9), b33 BIT(33), b64 BIT(64), n INT, u INT UNSIGNED);

== enum and set labels
CREATE TABLE shirts(id INT PRIMARY KEY, size ENUM('small','it''s','a,b','大','2','1'), tags SET('red','green','青')) DEFAULT CHARSET=utf8mb4;
SET SESSION sql_mode='';

== binary padding
CREATE TABLE blobs(id BINARY(4) PRIMARY KEY, token BINARY(16), vb VARBINARY(8), bl BLOB, ch CHAR(6), vc VARCHAR(6)) DEFAULT CHARSET=utf8mb4;

== latin1 gbk utf8mb4
CREATE TABLE words(id INT PRIMARY KEY, l VARCHAR(30) CHARSET latin1, g VARCHAR(30), gt TEXT, u VARCHAR(30) CHARSET utf8mb4, e ENUM('是','否')) DEFAULT CHARSET=gbk;

== utf16 and gb18030
[mysql] CREATE TABLE wide_text(id INT PRIMARY KEY, a VARCHAR(10) CHARSET utf16, b CHAR(5) CHARSET utf16, le VARCHAR(10) CHARSET utf16le, g VARCHAR(10) CHARSET gb18030);

== json documents
[mysql] CREATE TABLE docs(id INT PRIMARY KEY, j JSON);

== json opaque values
[mysql] CREATE TABLE docs(id INT PRIMARY KEY, j JSON NOT NULL);

== geometry
CREATE TABLE places(id INT PRIMARY KEY, p POINT, g GEOMETRY, name VARCHAR(10) CHARSET gbk);

== ddl add drop reorder
CREATE TABLE people(id INT PRIMARY KEY, given VARCHAR(20), family VARCHAR(20));
ALTER TABLE people ADD COLUMN middle VARCHAR(20) DEFAULT 'none' AFTER given;
ALTER TABLE people DROP COLUMN given;
ALTER TABLE people MODIFY family VARCHAR(20) FIRST;

== ddl same column count
CREATE TABLE stock(id INT PRIMARY KEY, qty INT, state ENUM('new','sold'));
ALTER TABLE stock CHANGE qty units INT UNSIGNED, MODIFY state ENUM('held','new','sold');
[new] ALTER TABLE stock RENAME COLUMN state TO phase;

== shadow table swap
CREATE TABLE orders(id INT PRIMARY KEY, total INT);
CREATE TABLE _orders_gho LIKE orders;
ALTER TABLE _orders_gho ADD note VARCHAR(10) AFTER id;
RENAME /* swap */ TABLE orders TO _orders_del, _orders_gho TO orders;
DROP TABLE _orders_del;

== create select truncate drop
CREATE TABLE src(id INT PRIMARY KEY, v SMALLINT UNSIGNED);
CREATE TABLE dup AS SELECT id, v AS w FROM src ORDER BY id;
TRUNCATE TABLE src;
DROP TABLE src;
CREATE TABLE src(code CHAR(2) PRIMARY KEY, w SMALLINT);
DROP TABLE src, dup;

== row image minimal
CREATE TABLE prefs(id INT PRIMARY KEY, a INT DEFAULT 4, b VARCHAR(10), c INT);

== partial json updates
[mysql] CREATE TABLE docs(id INT PRIMARY KEY, n INT, j JSON);

== compressed transaction
[mysql] CREATE TABLE notes(id INT PRIMARY KEY, body VARCHAR(200));

== xa commit and rollback
CREATE TABLE ledger(id INT PRIMARY KEY, v VARCHAR(12));

== savepoint with myisam
[mariadb] CREATE TABLE work(id INT PRIMARY KEY, v VARCHAR(12)) ENGINE=InnoDB;
[mariadb] CREATE TABLE trail(id INT PRIMARY KEY) ENGINE=MyISAM;

== keyless myisam and key change
CREATE TABLE hits(page VARCHAR(10), n INT) ENGINE=MyISAM;
CREATE TABLE pairs(a INT, b VARCHAR(5), v INT, PRIMARY KEY(b,a));

== generated and invisible columns
[new] CREATE TABLE boxes(id INT PRIMARY KEY, secret INT INVISIBLE DEFAULT 9, side INT, area INT AS (side*side) VIRTUAL, edge INT AS (side*4) STORED);

== generated invisible primary key
[mysql] [new] SET SESSION sql_generate_invisible_primary_key=ON;
[mysql] CREATE TABLE bare(v VARCHAR(5));

== mariadb uuid inet
[mariadb] CREATE TABLE hosts(id INT PRIMARY KEY, u UUID, v6 INET6, v4 INET4, raw BINARY(16));

== json in place updates and escapes
[mysql] CREATE TABLE docs(id INT PRIMARY KEY, j JSON, n INT);

== mariadb compressed columns
[mariadb] CREATE TABLE packed(id INT PRIMARY KEY, title VARCHAR(300) COMPRESSED, body TEXT COMPRESSED, raw BLOB COMPRESSED, code VARCHAR(3) CHARSET latin1);

== ddl after a column renamed later
CREATE TABLE tasks(id INT PRIMARY KEY, item_id INT, owner_id INT);
ALTER TABLE tasks ADD target_type INT DEFAULT 3 AFTER target_id, CHANGE item_id target_id INT;

== ddl type aliases
CREATE TABLE aliases(id SERIAL PRIMARY KEY, a INTEGER UNSIGNED) DEFAULT CHARSET=latin1;
ALTER TABLE aliases ADD b MIDDLEINT UNSIGNED, ADD c INT1 ZEROFILL, ADD n NATIONAL VARCHAR(5), ADD l LONG, ADD lb LONG VARBINARY, ADD d FIXED(5,2);
