-- A dump of a database that release 43b702b wrote, less its long graphs and most of its samples.
PRAGMA application_id = 1970169466;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE campaigns (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    target TEXT NOT NULL,
    seed TEXT NOT NULL,
    versions TEXT NOT NULL,
    device TEXT NOT NULL,
    options JSON TEXT NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER
);
INSERT INTO "campaigns" VALUES(1,'23d8db291fe04359','native:cpu','1','cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36','AMD EPYC','{"seconds":8.0,"cases":20000,"jobs":1,"no_corpus":true,"passes":"+algebra","backend":"","mode":"","options":[]}',1798592297514920,1798592305673163);
INSERT INTO "campaigns" VALUES(2,'cd270123cc3a13e2','native:cpu','1','cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36','AMD EPYC','{"seconds":0.0,"cases":6000,"jobs":1,"no_corpus":true,"passes":"+algebra","backend":"","mode":"","options":[]}',1798592319270180,1798592329580323);
CREATE TABLE findings (
    id TEXT PRIMARY KEY,
    rank INTEGER NOT NULL,
    status TEXT NOT NULL,
    reopened BOOLEAN NOT NULL,
    note TEXT NOT NULL,
    link TEXT NOT NULL,
    duplicate_of TEXT NOT NULL,
    hits INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    repros INTEGER NOT NULL,
    repro TEXT NOT NULL,
    target TEXT NOT NULL,
    verdict TEXT NOT NULL,
    symptom TEXT NOT NULL,
    cause TEXT NOT NULL,
    pattern TEXT NOT NULL,
    title TEXT NOT NULL,
    ops JSON TEXT NOT NULL,
    dtypes JSON TEXT NOT NULL,
    elements INTEGER NOT NULL,
    ordinary BOOLEAN NOT NULL,
    versions TEXT NOT NULL
);
INSERT INTO "findings" VALUES('8bb5fad7611c23b2',1,'new',0,'','','',1,1798592306412455,1798592306412455,1,'41fefb407ac8c1ab','native:cpu','miscompile','nan','algebra','addmm','addmm(beta=0): nan, eager gives 0.2443417 (f32)','["addmm"]','["f32"]',11,0,'cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36');
INSERT INTO "findings" VALUES('ac0177bbc80679e0',3001,'duplicate',0,'','','bf6e49e7a790f4da',256,1798592325965544,1798592327453748,1,'891dcb01b6bbeea6','native:cpu','miscompile','nan','algebra','mul','mul(other=-0): 0.0, eager gives nan (f32)','["mul"]','["f32"]',1,0,'cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36');
INSERT INTO "findings" VALUES('a24ba9e5ed9d629a',4300,'fixed',0,'','','',2,1798592329487956,1798592329573276,1,'38292a820ae68059','native:cpu','unstable','value','fma','mul sub sub mul','mul > sub > sub > mul: -2838395.5, eager gives -2881401.2 (f32)','["mul","sub","sub","mul"]','["f32"]',20,1,'cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36');
INSERT INTO "findings" VALUES('bf6e49e7a790f4da',1001,'reported',0,'seen twice','https://example.org/1','',303,1798592322914735,1798592327454141,1,'fc8c880de9c8ec8d','native:cpu','miscompile','nan','algebra','sub','sub(alpha=0): 1.0, eager gives nan (f32)','["sub"]','["f32"]',2,0,'cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36');
INSERT INTO "findings" VALUES('7c31114c92b80179',1,'confirmed',0,'','','',1,1798592324906689,1798592324906689,1,'7c31114c92b80179','native:cpu','miscompile','nan','algebra','sub','sub(alpha=0): 1.0, eager gives nan (f32)','["sub"]','["f32"]',2,0,'cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36');
CREATE TABLE graphs (
    shelf TEXT NOT NULL,
    target TEXT NOT NULL,
    hash TEXT NOT NULL,
    time INTEGER NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (shelf, target, hash)
);
INSERT INTO "graphs" VALUES('backlog','native:cpu','73cc6484224c4d79',1798592325965832,'unfuse 1
set native.algebra = on
t6 = f32[1] {1}
t7 = mul(t6, -0.0)
return t7
');
INSERT INTO "graphs" VALUES('backlog','native:cpu','41a4f33b3787cf73',1798592325965881,'unfuse 1
set native.algebra = on
t6 = f32[1] {0}
t7 = mul(t6, -0.0)
return t7
');
CREATE TABLE history (
    finding TEXT NOT NULL,
    time INTEGER NOT NULL,
    id TEXT NOT NULL,
    command TEXT NOT NULL,
    status TEXT NOT NULL,
    note TEXT NOT NULL,
    link TEXT NOT NULL,
    duplicate_of TEXT NOT NULL,
    PRIMARY KEY (finding, time, id)
);
INSERT INTO "history" VALUES('bf6e49e7a790f4da',1798592405757660,'06eb22fe166425cd','triage','reported','seen twice','https://example.org/1','');
INSERT INTO "history" VALUES('ac0177bbc80679e0',1798592405788970,'d90e04ef00b50d7b','triage','duplicate','','','bf6e49e7a790f4da');
INSERT INTO "history" VALUES('a24ba9e5ed9d629a',1798592405816356,'6650dd30b09e2bda','triage','fixed','','','');
INSERT INTO "history" VALUES('bf6e49e7a790f4da',1798592405851705,'9a205248d4de79fe','split','','split off 7c31114c92b80179','','');
INSERT INTO "history" VALUES('7c31114c92b80179',1798592405852561,'c40405cab3d294c8','split','','split from bf6e49e7a790f4da','','');
INSERT INTO "history" VALUES('7c31114c92b80179',1798592405852722,'bf27baf21181339a','triage','confirmed','','','');
CREATE TABLE hits (
    finding TEXT NOT NULL,
    campaign TEXT NOT NULL,
    count INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    PRIMARY KEY (finding, campaign)
) WITHOUT ROWID;
INSERT INTO "hits" VALUES('7c31114c92b80179','cd270123cc3a13e2',1,1798592324906689,1798592324906689);
INSERT INTO "hits" VALUES('8bb5fad7611c23b2','328557e4a6981597',1,1798592306412455,1798592306412455);
INSERT INTO "hits" VALUES('a24ba9e5ed9d629a','cd270123cc3a13e2',2,1798592329487956,1798592329573276);
INSERT INTO "hits" VALUES('ac0177bbc80679e0','cd270123cc3a13e2',256,1798592325965544,1798592327453748);
INSERT INTO "hits" VALUES('bf6e49e7a790f4da','cd270123cc3a13e2',303,1798592322914735,1798592327454141);
CREATE TABLE rechecks (
    finding TEXT NOT NULL,
    target TEXT NOT NULL,
    versions TEXT NOT NULL,
    time INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    verdict TEXT NOT NULL,
    symptom TEXT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (finding, target, versions)
);
INSERT INTO "rechecks" VALUES('bf6e49e7a790f4da','native:cpu','cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36',1798592405666191,'shows','miscompile','nan','');
INSERT INTO "rechecks" VALUES('ac0177bbc80679e0','native:cpu','cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36',1798592405689156,'shows','miscompile','nan','');
INSERT INTO "rechecks" VALUES('8bb5fad7611c23b2','native:cpu','cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36',1798592405705188,'shows','miscompile','nan','');
INSERT INTO "rechecks" VALUES('a24ba9e5ed9d629a','native:cpu','cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36',1798592405725220,'shows','unstable','value','');
CREATE TABLE repros (
    id TEXT NOT NULL,
    grouping TEXT NOT NULL,
    finding TEXT NOT NULL,
    campaign TEXT NOT NULL,
    time INTEGER NOT NULL,
    target TEXT NOT NULL,
    verdict TEXT NOT NULL,
    symptom TEXT NOT NULL,
    cause TEXT NOT NULL,
    pattern TEXT NOT NULL,
    title TEXT NOT NULL,
    ops JSON TEXT NOT NULL,
    op_count INTEGER NOT NULL,
    dtypes JSON TEXT NOT NULL,
    elements INTEGER NOT NULL,
    ordinary BOOLEAN NOT NULL,
    from_band BOOLEAN NOT NULL,
    runs INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    origin TEXT NOT NULL,
    amplifier TEXT NOT NULL,
    mechanism TEXT NOT NULL,
    nearer TEXT NOT NULL,
    seed TEXT NOT NULL,
    versions TEXT NOT NULL,
    device TEXT NOT NULL,
    "trigger" JSON TEXT NOT NULL,
    summary TEXT NOT NULL,
    message TEXT NOT NULL,
    worst JSON TEXT NOT NULL,
    graph TEXT NOT NULL,
    results JSON TEXT NOT NULL,
    original TEXT NOT NULL,
    kernel TEXT NOT NULL,
    PRIMARY KEY (id, grouping)
);
INSERT INTO "repros" VALUES('41fefb407ac8c1ab','8bb5fad7611c23b2','8bb5fad7611c23b2','2e2a0933c41a738f',1798592306412071,'native:cpu','miscompile','nan','algebra','addmm','addmm(beta=0): nan, eager gives 0.2443417 (f32)','["addmm"]',1,'["f32"]',11,0,0,5,5,'addmm','addmm','','eager','','cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36','AMD EPYC','{"version":1,"verdict":"miscompile","symptom":"nan","digest":"","ops":["addmm"],"dtypes":["f16","bf16","f32","f64"],"given":["beta"],"classes":{"input":["nan"],"beta":["zero"]},"in_place":false,"strided":false,"again":false,"setting":"native.algebra","loose":"","magnified":false,"backend":"","realiased":false}','The fused side gives nan for y[0, 0], and eager gives 0.2443417. Whatever the rounding and order, correct arithmetic gives a value in [0.24434157, 0.24434179]. The first wrong result is that of addmm.','','[{"tensor":"y","index":"[0, 0]","eager":"0.2443417","fused":"nan","reference":"0.24434169","envelope":"[0.24434157, 0.24434179]"},{"tensor":"y","index":"[0, 1]","eager":"0.2443417","fused":"0.24434169","reference":"0.24434169","envelope":"[0.24434157, 0.24434179]"},{"tensor":"y","index":"[0, 2]","eager":"0.2443417","fused":"0.24434169","reference":"0.24434169","envelope":"[0.24434157, 0.24434179]"}]','unfuse 1
set native.algebra = on
secret_bias = f32[3] {nan, 1, 2}
x = f32[1, 2] {-0.41197953, 0.78540736}
w = f32[2, 3] {0.654321}
y = addmm(secret_bias, x, w, beta=0)
return y
','[{"name":"y","dtype":"f32","shape":[1,3],"eager":["0.2443417","0.2443417","0.2443417"],"fused":["nan","0.24434169","0.24434169"]}]','unfuse 1
set native.algebra = on
secret_bias = f32[3] {nan, 1, 2}
x = f32[1, 2] {-0.41197953, 0.78540736}
w = f32[2, 3] {0.654321}
y = addmm(secret_bias, x, w, beta=0)
return y
','
// f32[1, 1, 3], from addmm
KERNEL(graph0_0) {
    EACH(i, 3) {
        f32 total0 = 0;
        for (int k1 = 0; k1 < 2; k1 += 1) {
            const f32 v2 = BUFFER(f32, 144)[k1]; // load
            const f32 v3 = BUFFER(f32, 224)[k1 * 3 + i]; // load
            total0 = fmaf(v2, v3, total0); // fold
        }
        const f32 v4 = BUFFER(f32, 64)[i]; // load
        const f32 v5 = 0.0f; // constant
        const f32 v6 = v4 * v5; // mul
        const f32 v7 = total0 + v6; // dot
        BUFFER(f32, 320)[i] = v7; // store
    }
}
');
INSERT INTO "repros" VALUES('fc8c880de9c8ec8d','bf6e49e7a790f4da','bf6e49e7a790f4da','cd270123cc3a13e2',1798592322914204,'native:cpu','miscompile','nan','algebra','sub','sub(alpha=0): 1.0, eager gives nan (f32)','["sub"]',1,'["f32"]',2,0,0,5,5,'sub','sub','','eager','1','cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36','AMD EPYC','{"version":1,"verdict":"miscompile","symptom":"nan","digest":"","ops":["sub"],"dtypes":["f16","bf16","f32","f64"],"given":["alpha"],"classes":{"other":["inf"],"alpha":["zero"]},"in_place":false,"strided":false,"again":false,"setting":"native.algebra","loose":"","magnified":false,"backend":"","realiased":false}','The fused side gives 1.0 for t5[0], and eager gives nan. Whatever the rounding and order, correct arithmetic gives nan. The first wrong result is that of sub.','','[{"tensor":"t5","index":"[0]","eager":"nan","fused":"1.0","reference":"nan","envelope":"nan"}]','unfuse 1
set native.algebra = on
t3 = f32[] {inf}
x4 = f32[1] {1}
t5 = sub(x4, t3, alpha=0)
return t5
','[{"name":"t5","dtype":"f32","shape":[1],"eager":["nan"],"fused":["1.0"]}]','unfuse 1
set native.algebra = on
t3 = f32[] {inf}
x4 = f32[1] {1}
t5 = sub(x4, t3, alpha=0)
return t5
','
// f32[1], from sub
KERNEL(graph0_0) {
    EACH(i, 1) {
        const f32 v0 = BUFFER(f32, 144)[0]; // load
        const f32 v1 = 0.0f; // constant
        const f32 v2 = v0 - v1; // sub
        BUFFER(f32, 224)[i] = v2; // store
    }
}
');
INSERT INTO "repros" VALUES('7c31114c92b80179','bf6e49e7a790f4da','7c31114c92b80179','cd270123cc3a13e2',1798592324906689,'native:cpu','miscompile','nan','algebra','sub','sub(alpha=0): 1.0, eager gives nan (f32)','["sub"]',1,'["f32"]',2,0,0,5,5,'sub','sub','','eager','1','cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36','AMD EPYC','{"version":1,"verdict":"miscompile","symptom":"nan","digest":"","ops":["sub"],"dtypes":["f16","bf16","f32","f64"],"given":["alpha"],"classes":{"other":["nan"],"alpha":["zero"]},"in_place":false,"strided":false,"again":false,"setting":"native.algebra","loose":"","magnified":false,"backend":"","realiased":false}','The fused side gives 1.0 for t3[0], and eager gives nan. Whatever the rounding and order, correct arithmetic gives nan. The first wrong result is that of sub.','','[{"tensor":"t3","index":"[0]","eager":"nan","fused":"1.0","reference":"nan","envelope":"nan"}]','unfuse 1
set native.algebra = on
x1 = f32[1] {1}
x2 = f32[1] {nan}
t3 = sub(x1, x2, alpha=0)
return t3
','[{"name":"t3","dtype":"f32","shape":[1],"eager":["nan"],"fused":["1.0"]}]','unfuse 1
set native.algebra = on
x1 = f32[1] {1}
x2 = f32[1] {nan}
t3 = sub(x1, x2, alpha=0)
return t3
','
// f32[1], from sub
KERNEL(graph0_0) {
    EACH(i, 1) {
        const f32 v0 = BUFFER(f32, 64)[0]; // load
        const f32 v1 = 0.0f; // constant
        const f32 v2 = v0 - v1; // sub
        BUFFER(f32, 224)[i] = v2; // store
    }
}
');
INSERT INTO "repros" VALUES('891dcb01b6bbeea6','ac0177bbc80679e0','ac0177bbc80679e0','cd270123cc3a13e2',1798592325965251,'native:cpu','miscompile','nan','algebra','mul','mul(other=-0): 0.0, eager gives nan (f32)','["mul"]',1,'["f32"]',1,0,0,5,5,'mul','mul','','eager','1','cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36','AMD EPYC','{"version":1,"verdict":"miscompile","symptom":"nan","digest":"","ops":["mul"],"dtypes":["f16","bf16","f32","f64"],"given":[],"classes":{"input":["inf"],"other":["-0.0"]},"in_place":false,"strided":false,"again":false,"setting":"native.algebra","loose":"","magnified":false,"backend":"","realiased":false}','The fused side gives 0.0 for t7[0], and eager gives nan. Whatever the rounding and order, correct arithmetic gives nan. The first wrong result is that of mul.','','[{"tensor":"t7","index":"[0]","eager":"nan","fused":"0.0","reference":"nan","envelope":"nan"}]','unfuse 1
set native.algebra = on
t6 = f32[1] {inf}
t7 = mul(t6, -0.0)
return t7
','[{"name":"t7","dtype":"f32","shape":[1],"eager":["nan"],"fused":["0.0"]}]','unfuse 1
set native.algebra = on
t6 = f32[1] {inf}
t7 = mul(t6, -0.0)
return t7
','
// f32[1], from mul
KERNEL(graph0_0) {
    EACH(i, 1) {
        const f32 v0 = 0.0f; // constant
        BUFFER(f32, 144)[i] = v0; // store
    }
}
');
INSERT INTO "repros" VALUES('38292a820ae68059','a24ba9e5ed9d629a','a24ba9e5ed9d629a','cd270123cc3a13e2',1798592329487589,'native:cpu','unstable','value','fma','mul sub sub mul','mul > sub > sub > mul: -2838395.5, eager gives -2881401.2 (f32)','["mul","sub","sub","mul"]',4,'["f32"]',20,1,0,5,5,'sub','mul','rounding','eager','1','cc (Debian 12.2.0-14+deb12u1) 12.2.0, glibc 2.36','AMD EPYC','{"version":1,"verdict":"unstable","symptom":"value","digest":"","ops":["mul","sub","sub","mul"],"dtypes":["f16","bf16","f32","f64"],"given":[],"classes":{"input":["large"]},"in_place":false,"strided":false,"again":false,"setting":"","loose":"mul","magnified":true,"backend":"","realiased":false}','The difference starts in sub (`t15`) and is amplified by mul (`t17`), where rounding errors add up. Correct arithmetic can give either result. Fused is the further side from the high-precision result, -2862478.8.','','[{"tensor":"t17","index":"[1, 0, 0]","eager":"-2881401.2","fused":"-2838395.5","reference":"-2862478.8","envelope":"[-2881401.5, -2838395.2]"}]','unfuse 1
t9 = f32[2, 2, 2] {1, 1, 1, 1, 2064288, 1, 1, 1}
t10 = mul(t9, 0.3333333333333333)
t12 = f32[2, 2, 2] {688100}
x14 = f32[2, 2] {0.16}
t15 = sub(t10, x14)
t16 = sub(t15, t12)
t17 = mul(t15, t16)
return t17
','[{"name":"t17","dtype":"f32","shape":[2,2,2],"eager":["-119270.64","-119270.64","-119270.64","-119270.64","-2881401.2","-119270.64","-119270.64","-119270.64"],"fused":["-119270.64","-119270.64","-119270.64","-119270.64","-2838395.5","-119270.64","-119270.64","-119270.64"]}]','unfuse 1
t9 = f32[2, 2, 2] {1, 1, 1, 1, 2064288, 1, 1, 1}
t10 = mul(t9, 0.3333333333333333)
t12 = f32[2, 2, 2] {688100}
x14 = f32[2, 2] {0.16}
t15 = sub(t10, x14)
t16 = sub(t15, t12)
t17 = mul(t15, t16)
return t17
','
// f32[2, 2, 2], from mul
KERNEL(graph0_0) {
    EACH(i, 8) {
        const f32 v0 = BUFFER(f32, 64)[i]; // load
        const f32 v1 = 0.333333343f; // constant
        const int x2 = i % 4;
        const f32 v3 = BUFFER(f32, 256)[x2]; // load
        const f32 v4 = fmaf(v0, v1, -v3); // fma
        const f32 v5 = BUFFER(f32, 160)[i]; // load
        const f32 v6 = v4 - v5; // sub
        const f32 v7 = v4 * v6; // mul
        BUFFER(f32, 336)[i] = v7; // store
    }
}
');
CREATE TABLE samples (
    campaign TEXT NOT NULL,
    seconds REAL NOT NULL,
    time INTEGER NOT NULL,
    figures JSON TEXT NOT NULL,
    PRIMARY KEY (campaign, seconds)
);
INSERT INTO "samples" VALUES('23d8db291fe04359',8.15109590199972444679e+00,1798592305673163,'{"graphs":19,"cases":17445,"cases_by_verdict":{"miscompile":3985,"crash":0,"eager-fault":0,"unstable":924,"unexplained":0,"noise":5733,"agree":6803,"rejected":0},"rejected_graphs":0,"undecided":0,"eager_outside":0,"unconfirmed":0,"restarts":0,"tight_share":0.997593922662938,"nan_share":0.10813978301589613,"ops_per_graph":9.0526315789473681,"elements_per_tensor":420.83850931677017,"work_per_case":27299.471137861852,"job_seconds":{"generating":0.64414551900154038,"compiling":1.2826406710000811,"running":1.2159148389982875,"judging":4.982212306999827,"reducing":0.0},"repeat_seconds":0.0,"seconds":8.1510959019997244,"coverage":0,"findings":0,"new_findings":0,"waiting":21,"reached":{"add":["f32"],"addmm":["f32"],"mul":["f32"],"sub":["f32"]},"missed":{"ops":[],"dtypes":[],"traits":["empty tensor","large tensor","mixed dtypes","operand made in the graph","view","dtype view","write through a view","outputs that alias each other","framework-only op","gradient","autocast","dynamic shapes","scalar input","earlier call with other sizes","earlier call with other scalars","earlier call with other aliasing"]}}');
INSERT INTO "samples" VALUES('cd270123cc3a13e2',1.02993775349996212757e+01,1798592329580323,'{"graphs":6,"cases":6000,"cases_by_verdict":{"miscompile":1287,"crash":0,"eager-fault":0,"unstable":413,"unexplained":0,"noise":1388,"agree":2912,"rejected":0},"rejected_graphs":0,"undecided":0,"eager_outside":0,"unconfirmed":0,"restarts":0,"tight_share":0.99367650597910429,"nan_share":0.079847359139660609,"ops_per_graph":8.8333333333333339,"elements_per_tensor":345.46428571428572,"work_per_case":9719.9413333333341,"job_seconds":{"generating":0.32177326700002595,"compiling":0.76689425899985508,"running":0.44490663800024777,"judging":1.1932075919994531,"reducing":7.5600078950001262},"repeat_seconds":1.9870795369997722,"seconds":10.299377534999621,"coverage":0,"findings":3,"new_findings":3,"waiting":5,"reached":{"mul":["f32"],"sub":["f32"]},"missed":{"ops":[],"dtypes":[],"traits":["empty tensor","large tensor","transposed input","sliced input","offset input","expanded input","inputs that share a buffer","mixed dtypes","operand made in the graph","view","dtype view","write to an intermediate","write through a view","read after a write","output that aliases an input","outputs that alias each other","framework-only op","gradient","autocast","dynamic shapes","scalar input","earlier call with other sizes","earlier call with other scalars","earlier call with other aliasing"]}}');
CREATE INDEX repros_best_first
    ON repros (finding, failures < runs, symptom = 'zero-sign', ordinary DESC, op_count, elements, id);
CREATE INDEX graphs_by_age ON graphs (shelf, target, time, hash);
CREATE INDEX findings_by_rank ON findings (rank, hits DESC, id);
CREATE INDEX findings_by_duplicate ON findings (duplicate_of);
COMMIT;
