package main

// goals are the ratios that Sluice aims at, by job and peer, or by job, peer and
// shape. A peer with none is only a baseline.
var goals = map[string]float64{
	"Binlog mysqlbinlog": 2, "Binlog go-mysql-canal": 4, "Binlog go-mysql-canal single-row": 2,
	"Snapshot database-sql": 2, "Snapshot mysqldump": 1,
	"DTS avro": 3, "CanalServer protobuf": 2,
	"EventSubscription bloblang": 3, "ChangeFilter bloblang": 3, "ChangeFormat go-mysql": 2,
	"MySQLToKafka go-mysql": 3, "Handle stock": 3, "HandleThreads one-thread": 7,
	"Redis redis-cli": 0.5, "Search curl": 0.8,
}

func (j *job) goal(r *result) float64 {
	if goal, ok := goals[j.name+" "+r.by+" "+r.shape]; ok {
		return goal
	}
	return goals[j.name+" "+r.by]
}

func (j *job) fallsShort(r *result, s size) bool {
	return j.ratio(r, s) > 0 && j.ratio(r, s) < j.goal(r)
}
