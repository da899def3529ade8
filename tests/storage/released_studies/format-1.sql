BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('v3.2.0.a');
CREATE TABLE studies (
	study_id INTEGER NOT NULL, 
	study_name VARCHAR(512) NOT NULL, 
	PRIMARY KEY (study_id)
);
INSERT INTO "studies" VALUES(1,'released');
CREATE TABLE study_directions (
	study_direction_id INTEGER NOT NULL, 
	direction VARCHAR(8) NOT NULL, 
	study_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	PRIMARY KEY (study_direction_id), 
	UNIQUE (study_id, objective), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_directions" VALUES(1,'MAXIMIZE',1,0);
CREATE TABLE study_system_attributes (
	study_system_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_system_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
CREATE TABLE study_user_attributes (
	study_user_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_user_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_user_attributes" VALUES(1,1,'zentune_format','1');
INSERT INTO "study_user_attributes" VALUES(2,1,'zentune','{"study_id": "0123456789ab", "created_at": 0.0, "source": {"manifest": {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "job"}, "spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": 1, "restartPolicy": "Never", "template": {"spec": {"containers": [{"name": "pytorch", "image": "zentune.test/pytorch:lab", "command": ["bash", "-c", "python train.py"]}]}}}}}}, "references": [], "config_maps": [], "file": null}, "plan": {"knobs": [{"name": "THREADS", "kind": "env", "target": "THREADS", "space": {"low": 1, "high": 8, "step": 1, "log": false, "form": "int"}, "reason": ""}, {"name": "ratio", "kind": "flag", "target": "ratio", "space": {"low": 0.1, "high": 0.9, "log": false, "form": "float"}, "reason": ""}, {"name": "fused", "kind": "switch", "target": "fused", "space": {"values": [false, true], "texts": ["false", "true"], "form": "choices"}, "reason": ""}, {"name": "memory", "kind": "field", "target": "memory", "space": {"values": ["1Gi", "2Gi"], "texts": ["1Gi", "2Gi"], "form": "choices"}, "reason": ""}], "objective": {"name": "samples/s", "direction": "maximize", "reduce": "steady", "regex": null, "kind": "rate"}, "constraints": ["THREADS < 8"], "present": {}, "default_params": {"THREADS": 3}, "program": null, "patches": [], "protection": {"scratch": ["/out"], "writable": [], "priority_class": null}, "step_work_varies": false, "devices_vary": false, "sampler": "random", "seed": 1, "n_trials": 6, "allow_repeats": false, "budget": 9000.0, "parallel": 1, "baseline": true, "early_stop": true, "confirm": 3, "min_window": 0.0, "timeout_per_trial": 86400.0, "start_timeout": 1800.0}, "site": {"backend": "kubernetes", "server": null, "context": null, "namespace": null, "keep_trials": false, "wait_resources": false}, "hooks_file": null, "has_converter": false, "has_extractor": false, "series": {"replica": "worker-0", "replicas": 1}, "verdict": {"name": "improved", "baseline": {"value": 100.0, "runs": 1}, "best": {"value": 600.0, "runs": 1}, "params": {"THREADS": 6, "ratio": 0.5744, "fused": true, "memory": "2Gi"}, "speedup": 5.999999999999997, "interval": [4.003181427049342, 8.992847477945755], "note": ""}}');
CREATE TABLE trial_heartbeats (
	trial_heartbeat_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	heartbeat DATETIME NOT NULL, 
	PRIMARY KEY (trial_heartbeat_id), 
	UNIQUE (trial_id), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_intermediate_values (
	trial_intermediate_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	step INTEGER NOT NULL, 
	intermediate_value FLOAT, 
	intermediate_value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_intermediate_value_id), 
	UNIQUE (trial_id, step), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_params (
	param_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	param_name VARCHAR(512), 
	param_value FLOAT, 
	distribution_json TEXT, 
	PRIMARY KEY (param_id), 
	UNIQUE (trial_id, param_name), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_params" VALUES(1,2,'THREADS',3.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 1, "high": 8}}');
INSERT INTO "trial_params" VALUES(2,2,'ratio',0.5,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.1, "high": 0.9, "log": false}}');
INSERT INTO "trial_params" VALUES(3,2,'fused',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [false, true]}}');
INSERT INTO "trial_params" VALUES(4,2,'memory',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["1Gi", "2Gi"]}}');
INSERT INTO "trial_params" VALUES(5,3,'THREADS',4.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 1, "high": 8}}');
INSERT INTO "trial_params" VALUES(6,3,'ratio',0.6483,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.1, "high": 0.9, "log": false}}');
INSERT INTO "trial_params" VALUES(7,3,'fused',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [false, true]}}');
INSERT INTO "trial_params" VALUES(8,3,'memory',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["1Gi", "2Gi"]}}');
INSERT INTO "trial_params" VALUES(9,4,'THREADS',3.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 1, "high": 8}}');
INSERT INTO "trial_params" VALUES(10,4,'ratio',0.5863,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.1, "high": 0.9, "log": false}}');
INSERT INTO "trial_params" VALUES(11,4,'fused',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [false, true]}}');
INSERT INTO "trial_params" VALUES(12,4,'memory',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["1Gi", "2Gi"]}}');
INSERT INTO "trial_params" VALUES(13,5,'THREADS',6.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 1, "high": 8}}');
INSERT INTO "trial_params" VALUES(14,5,'ratio',0.5744,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.1, "high": 0.9, "log": false}}');
INSERT INTO "trial_params" VALUES(15,5,'fused',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [false, true]}}');
INSERT INTO "trial_params" VALUES(16,5,'memory',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["1Gi", "2Gi"]}}');
INSERT INTO "trial_params" VALUES(17,6,'THREADS',5.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 1, "high": 8}}');
INSERT INTO "trial_params" VALUES(18,6,'ratio',0.6144,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.1, "high": 0.9, "log": false}}');
INSERT INTO "trial_params" VALUES(19,6,'fused',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [false, true]}}');
INSERT INTO "trial_params" VALUES(20,6,'memory',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["1Gi", "2Gi"]}}');
INSERT INTO "trial_params" VALUES(21,7,'THREADS',5.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 1, "high": 8}}');
INSERT INTO "trial_params" VALUES(22,7,'ratio',0.5807,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.1, "high": 0.9, "log": false}}');
INSERT INTO "trial_params" VALUES(23,7,'fused',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [false, true]}}');
INSERT INTO "trial_params" VALUES(24,7,'memory',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["1Gi", "2Gi"]}}');
CREATE TABLE trial_system_attributes (
	trial_system_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_system_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_user_attributes (
	trial_user_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_user_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_user_attributes" VALUES(1,1,'zentune','{"number": 0, "role": "baseline", "params": {}, "repeats": null, "job": "released-d407ad-0", "attempt": 0, "state": "complete", "value": 100.0, "reason": null, "message": "", "seconds": 60.0, "lost_seconds": 0.0, "estimate": null, "error": 0.002886751345948129, "window": [8.0, 60.0], "curve": [[4.0, 100.0], [8.0, 100.0], [12.0, 100.0], [16.0, 100.0], [20.0, 100.0], [24.0, 100.0], [28.0, 100.0], [32.0, 100.0], [36.0, 100.0], [40.0, 100.0], [44.0, 100.0], [48.0, 100.0], [52.0, 100.0], [56.0, 100.0], [60.0, 100.0]], "cut_short": true, "started_at": 2.0, "peak_memory": null, "last_step": null, "diverged": false, "resumed": false}');
INSERT INTO "trial_user_attributes" VALUES(2,2,'zentune','{"number": 1, "role": "search", "params": {"THREADS": 3, "ratio": 0.5, "fused": false, "memory": "1Gi"}, "repeats": null, "job": "released-d407ad-1", "attempt": 0, "state": "complete", "value": 300.0, "reason": null, "message": "", "seconds": 60.0, "lost_seconds": 0.0, "estimate": null, "error": 0.0009622504486493764, "window": [8.0, 60.0], "curve": [[4.0, 300.0], [8.0, 300.0], [12.0, 300.0], [16.0, 300.0], [20.0, 300.0], [24.0, 300.0], [28.0, 300.0], [32.0, 300.0], [36.0, 300.0], [40.0, 300.0], [44.0, 300.0], [48.0, 300.0], [52.0, 300.0], [56.0, 300.0], [60.0, 300.0]], "cut_short": true, "started_at": 64.0, "peak_memory": null, "last_step": null, "diverged": false, "resumed": false}');
INSERT INTO "trial_user_attributes" VALUES(3,3,'zentune','{"number": 2, "role": "search", "params": {"THREADS": 4, "ratio": 0.6483, "fused": true, "memory": "2Gi"}, "repeats": null, "job": "released-d407ad-2", "attempt": 0, "state": "failed", "value": null, "reason": "oom-gpu", "message": "CUDA out of memory", "seconds": 3.0, "lost_seconds": 0.0, "estimate": null, "error": null, "window": null, "curve": [], "cut_short": false, "started_at": 124.0, "peak_memory": null, "last_step": null, "diverged": false, "resumed": false}');
INSERT INTO "trial_user_attributes" VALUES(4,4,'zentune','{"number": 3, "role": "search", "params": {"THREADS": 3, "ratio": 0.5863, "fused": true, "memory": "1Gi"}, "repeats": null, "job": "released-d407ad-3", "attempt": 0, "state": "complete", "value": 300.0, "reason": null, "message": "", "seconds": 60.0, "lost_seconds": 0.0, "estimate": null, "error": 0.0009622504486493764, "window": [8.0, 60.0], "curve": [[4.0, 300.0], [8.0, 300.0], [12.0, 300.0], [16.0, 300.0], [20.0, 300.0], [24.0, 300.0], [28.0, 300.0], [32.0, 300.0], [36.0, 300.0], [40.0, 300.0], [44.0, 300.0], [48.0, 300.0], [52.0, 300.0], [56.0, 300.0], [60.0, 300.0]], "cut_short": true, "started_at": 129.0, "peak_memory": null, "last_step": null, "diverged": false, "resumed": false}');
INSERT INTO "trial_user_attributes" VALUES(5,5,'zentune','{"number": 4, "role": "search", "params": {"THREADS": 6, "ratio": 0.5744, "fused": true, "memory": "2Gi"}, "repeats": null, "job": "released-d407ad-4", "attempt": 0, "state": "complete", "value": 600.0, "reason": null, "message": "", "seconds": 60.0, "lost_seconds": 0.0, "estimate": null, "error": 0.0004811252243246882, "window": [8.0, 60.0], "curve": [[4.0, 600.0], [8.0, 600.0], [12.0, 600.0], [16.0, 600.0], [20.0, 600.0], [24.0, 600.0], [28.0, 600.0], [32.0, 600.0], [36.0, 600.0], [40.0, 600.0], [44.0, 600.0], [48.0, 600.0], [52.0, 600.0], [56.0, 600.0], [60.0, 600.0]], "cut_short": true, "started_at": 191.0, "peak_memory": null, "last_step": null, "diverged": false, "resumed": false}');
INSERT INTO "trial_user_attributes" VALUES(6,6,'zentune','{"number": 5, "role": "search", "params": {"THREADS": 5, "ratio": 0.6144, "fused": true, "memory": "1Gi"}, "repeats": null, "job": "released-d407ad-5", "attempt": 0, "state": "stopped", "value": null, "reason": "slower", "message": "About 500, against 600.", "seconds": 28.0, "lost_seconds": 0.0, "estimate": 500.0, "error": 0.0005773502691896258, "window": [4.0, 28.0], "curve": [[4.0, 500.0], [8.0, 500.0], [12.0, 500.0], [16.0, 500.0], [20.0, 500.0], [24.0, 500.0], [28.0, 500.0]], "cut_short": true, "started_at": 253.0, "peak_memory": null, "last_step": null, "diverged": false, "resumed": false}');
INSERT INTO "trial_user_attributes" VALUES(7,7,'zentune','{"number": 6, "role": "search", "params": {"THREADS": 5, "ratio": 0.5807, "fused": true, "memory": "2Gi"}, "repeats": null, "job": "released-d407ad-6", "attempt": 0, "state": "stopped", "value": null, "reason": "slower", "message": "About 500, against 600.", "seconds": 28.0, "lost_seconds": 0.0, "estimate": 500.0, "error": 0.0005773502691896258, "window": [4.0, 28.0], "curve": [[4.0, 500.0], [8.0, 500.0], [12.0, 500.0], [16.0, 500.0], [20.0, 500.0], [24.0, 500.0], [28.0, 500.0]], "cut_short": true, "started_at": 283.0, "peak_memory": null, "last_step": null, "diverged": false, "resumed": false}');
INSERT INTO "trial_user_attributes" VALUES(8,8,'zentune','{"number": 7, "role": "confirm", "params": {"THREADS": 6, "ratio": 0.5744, "fused": true, "memory": "2Gi"}, "repeats": 4, "job": "released-d407ad-7", "attempt": 0, "state": "complete", "value": 600.0, "reason": null, "message": "", "seconds": 60.0, "lost_seconds": 0.0, "estimate": null, "error": 0.0004811252243246882, "window": [8.0, 60.0], "curve": [[4.0, 600.0], [8.0, 600.0], [12.0, 600.0], [16.0, 600.0], [20.0, 600.0], [24.0, 600.0], [28.0, 600.0], [32.0, 600.0], [36.0, 600.0], [40.0, 600.0], [44.0, 600.0], [48.0, 600.0], [52.0, 600.0], [56.0, 600.0], [60.0, 600.0]], "cut_short": true, "started_at": 313.0, "peak_memory": null, "last_step": null, "diverged": false, "resumed": false}');
INSERT INTO "trial_user_attributes" VALUES(9,9,'zentune','{"number": 8, "role": "confirm", "params": {}, "repeats": null, "job": "released-d407ad-8", "attempt": 0, "state": "complete", "value": 100.0, "reason": null, "message": "", "seconds": 60.0, "lost_seconds": 0.0, "estimate": null, "error": 0.002886751345948129, "window": [8.0, 60.0], "curve": [[4.0, 100.0], [8.0, 100.0], [12.0, 100.0], [16.0, 100.0], [20.0, 100.0], [24.0, 100.0], [28.0, 100.0], [32.0, 100.0], [36.0, 100.0], [40.0, 100.0], [44.0, 100.0], [48.0, 100.0], [52.0, 100.0], [56.0, 100.0], [60.0, 100.0]], "cut_short": true, "started_at": 375.0, "peak_memory": null, "last_step": null, "diverged": false, "resumed": false}');
CREATE TABLE trial_values (
	trial_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	value FLOAT, 
	value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_value_id), 
	UNIQUE (trial_id, objective), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_values" VALUES(1,2,0,300.0,'FINITE');
INSERT INTO "trial_values" VALUES(2,4,0,300.0,'FINITE');
INSERT INTO "trial_values" VALUES(3,5,0,600.0,'FINITE');
CREATE TABLE trials (
	trial_id INTEGER NOT NULL, 
	number INTEGER, 
	study_id INTEGER, 
	state VARCHAR(8) NOT NULL, 
	datetime_start DATETIME, 
	datetime_complete DATETIME, 
	PRIMARY KEY (trial_id), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "trials" VALUES(1,0,1,'PRUNED','2026-12-25 09:30:36.613974','2026-12-25 09:30:36.719399');
INSERT INTO "trials" VALUES(2,1,1,'COMPLETE','2026-12-25 09:30:36.741653','2026-12-25 09:30:36.826383');
INSERT INTO "trials" VALUES(3,2,1,'PRUNED','2026-12-25 09:30:36.848989','2026-12-25 09:30:36.942453');
INSERT INTO "trials" VALUES(4,3,1,'COMPLETE','2026-12-25 09:30:36.999120','2026-12-25 09:30:37.043700');
INSERT INTO "trials" VALUES(5,4,1,'COMPLETE','2026-12-25 09:30:37.056075','2026-12-25 09:30:37.149348');
INSERT INTO "trials" VALUES(6,5,1,'PRUNED','2026-12-25 09:30:37.208092','2026-12-25 09:30:37.312147');
INSERT INTO "trials" VALUES(7,6,1,'PRUNED','2026-12-25 09:30:37.330822','2026-12-25 09:30:37.437999');
INSERT INTO "trials" VALUES(8,7,1,'PRUNED','2026-12-25 09:30:37.462889','2026-12-25 09:30:37.618668');
INSERT INTO "trials" VALUES(9,8,1,'PRUNED','2026-12-25 09:30:37.624769','2026-12-25 09:30:37.661397');
CREATE TABLE version_info (
	version_info_id INTEGER NOT NULL, 
	schema_version INTEGER, 
	library_version VARCHAR(256), 
	PRIMARY KEY (version_info_id), 
	CHECK (version_info_id=1)
);
INSERT INTO "version_info" VALUES(1,12,'5.1.0');
CREATE UNIQUE INDEX ix_studies_study_name ON studies (study_name);
CREATE INDEX ix_trials_study_id ON trials (study_id);
COMMIT;
