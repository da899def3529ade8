-- A watcher's state as format 1 wrote it. Never change this file.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE corrections (job_group TEXT PRIMARY KEY, trials INTEGER NOT NULL, log_ratio REAL NOT NULL);
INSERT INTO "corrections" VALUES('0123456789abcdef',1,-2.99573227355399085425e+00);
CREATE TABLE jobs (
    uid TEXT PRIMARY KEY, server TEXT NOT NULL, kind TEXT NOT NULL, namespace TEXT NOT NULL,
    name TEXT NOT NULL, status TEXT NOT NULL, queued_at REAL NOT NULL, study TEXT NOT NULL,
    message TEXT NOT NULL, told INTEGER NOT NULL, version TEXT NOT NULL
);
INSERT INTO "jobs" VALUES('done','SERVER','PyTorchJob','team','done','finished',1577836900.0,'/studies/done-3f9a2','Improved.',1,'0f0f');
INSERT INTO "jobs" VALUES('queued','SERVER','PyTorchJob','team','queued','queued',1577836900.0,'','',0,'0f0f');
INSERT INTO "jobs" VALUES('older','SERVER','PyTorchJob','team','older','older',1577836900.0,'','',0,'0f0f');
INSERT INTO "jobs" VALUES('deleted','SERVER','PyTorchJob','team','deleted','finished',1577836900.0,'/studies/deleted-3f9a2','Improved.',1,'0f0f');
INSERT INTO "jobs" VALUES('elsewhere','https://other.test','PyTorchJob','team','elsewhere','finished',1577836900.0,'/studies/elsewhere-3f9a2','Improved.',1,'0f0f');
CREATE TABLE watcher (first_start REAL NOT NULL);
INSERT INTO "watcher" VALUES(1577836800.0);
COMMIT;
