== collations of columns
CREATE TABLE a (a CHAR(1), b CHAR(1) BINARY, c CHAR(1) CHARSET utf8mb4, d CHAR(1) CHARSET latin1 BINARY, e CHAR(1) BINARY CHARSET gbk, f NCHAR(1), g NCHAR(1) BINARY, h CHAR(1) ASCII, i CHAR(1) UNICODE BINARY, j ENUM('x') BINARY, k SET('x') COLLATE UTF8_Unicode_CI, l JSON, m NCHAR(1) COLLATE utf8_bin, n TEXT CHARSET utf8mb4 BINARY, o ENUM('x') CHARSET binary) COLLATE utf8mb4_unicode_ci;
ALTER TABLE a MODIFY b CHAR(1), MODIFY a CHAR(1) COLLATE 'utf8mb4_bin';
ALTER TABLE a CHARSET utf8mb4;
ALTER TABLE a ADD p TEXT, COLLATE latin1_german1_ci;
CREATE TABLE b LIKE a;
CREATE TABLE c SELECT * FROM a;
CREATE TABLE d COLLATE utf8mb4_unicode_ci SELECT a, b, c, 'x' z FROM a;
CREATE TABLE e CHARSET utf8mb4 SELECT a, b, c FROM a;
ALTER TABLE b DROP o, CONVERT TO CHARSET utf8mb4 COLLATE utf8mb4_unicode_520_ci;
ALTER TABLE b CONVERT TO CHARSET utf8mb4, ADD q TEXT, ADD r TEXT CHARSET latin1;
[unsure] ALTER TABLE b CONVERT TO CHARSET utf8mb4, ADD s TEXT BINARY, ADD t TEXT COLLATE latin1_bin;
[unsure] ALTER TABLE b CONVERT TO CHARSET utf8mb4 COLLATE utf8mb4_bin, CHARSET utf8mb4;
ALTER TABLE b CONVERT TO CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci, DEFAULT CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci;
ALTER TABLE b CHARSET utf8, CONVERT TO CHARSET utf8;
[unsure] CREATE TABLE f (a TEXT) COLLATE latin1_bin CHARSET latin1;
[mysql] [unsure] CREATE TABLE g (a TEXT CHARSET latin1 BINARY COLLATE latin1_general_cs);
[mariadb] CREATE TABLE g (a JSON COLLATE utf8mb4_unicode_ci, b JSON) CHARSET latin1;

== collations of databases
ALTER DATABASE COLLATE utf8mb4_unicode_ci;
CREATE TABLE a (a TEXT);
ALTER DATABASE CHARACTER SET utf8mb4;
ALTER TABLE a ADD b TEXT;
CREATE TABLE b (a TEXT);
ALTER DATABASE CHARACTER SET latin1 COLLATE latin1_bin;
[mariadb] ALTER DATABASE $DB COMMENT 'x';
[mysql] [new] ALTER DATABASE $DB ENCRYPTION 'N';
CREATE TABLE c LIKE a;
CREATE TABLE d SELECT * FROM a;
[mariadb] ALTER DATABASE CHARACTER SET utf8mb3;
[mariadb] ALTER DATABASE COLLATE uca1400_as_cs;
[mariadb] [unsure] ALTER DATABASE COLLATE DEFAULT;
SET collation_server = utf8_unicode_ci;
CREATE DATABASE $DB_2;
CREATE TABLE $DB_2.a (a TEXT);
RENAME TABLE a TO $DB_2.b;
DROP DATABASE $DB_2;
CREATE DATABASE $DB_2 CHARSET utf8;
DROP DATABASE $DB_2;
[mariadb] CREATE DATABASE $DB_2 COLLATE uca1400_ai_ci;
[mariadb] DROP DATABASE $DB_2;

== another default for utf8mb4
[mysql] [new] ALTER DATABASE COLLATE utf8mb4_0900_ai_ci;
[mysql] [new] CREATE TABLE a (a TEXT, b TEXT CHARSET utf8mb4, c TEXT COLLATE utf8mb4_0900_ai_ci);
[mysql] [new] SET default_collation_for_utf8mb4 = utf8mb4_general_ci, collation_server = utf8mb4_0900_ai_ci;
[mysql] [new] CREATE TABLE b (a TEXT, b TEXT CHARSET utf8mb4, c TEXT COLLATE utf8mb4_0900_ai_ci, d TEXT CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci, e TEXT BINARY);
[mysql] [new] CREATE TABLE c LIKE a;
[mysql] [new] CREATE TABLE d SELECT * FROM a;
[mysql] [new] CREATE TABLE e (a TEXT) CHARSET utf8mb4;
[mysql] [new] CREATE TABLE f (a TEXT) CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci;
[mysql] [new] ALTER TABLE a ADD d TEXT;
[mysql] [new] ALTER TABLE a ADD e TEXT, ALGORITHM = COPY;
[mysql] [new] CREATE INDEX i ON f (a(3));
[mysql] [new] OPTIMIZE TABLE f;
[mysql] [new] TRUNCATE TABLE f;
[mysql] [new] ALTER TABLE f RENAME g;
[mysql] [new] ALTER TABLE a CHARSET utf8mb4, ADD f TEXT;
[mysql] [new] ALTER TABLE a CONVERT TO CHARSET utf8mb4;
[mysql] [new] ALTER TABLE a CONVERT TO CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci;
[mysql] [new] ALTER DATABASE $DB ENCRYPTION 'N';
[mysql] [new] ALTER DATABASE CHARACTER SET utf8mb4;
[mysql] [new] CREATE DATABASE $DB_2;
[mysql] [new] DROP DATABASE $DB_2;
[mysql] [new] CREATE DATABASE $DB_2 CHARSET utf8mb4;
[mysql] [new] DROP DATABASE $DB_2;

== collations of a temporary table's copy
CREATE TEMPORARY TABLE tmp (a TEXT, b TEXT COLLATE utf8mb4_general_ci, c TEXT CHARSET latin1) COLLATE utf8mb4_unicode_ci;
[unsure] CREATE TABLE a LIKE tmp;
[unsure] CREATE TABLE b SELECT * FROM tmp;
