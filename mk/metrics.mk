PROMTOOL ?= promtool

.PHONY: test-metrics bench-sql

# Holds real daemons' scrapes, and the alert rules, to Prometheus's own checks.
test-metrics:
	$(PROMTOOL) check rules configs/alerts.yml
	$(PROMTOOL) test rules internal/api/metrics/testdata/alerts_test.yml
	$(GO_TEST) -count=1 ./e2e/sql -run TestMetrics -promtool "$$(command -v $(PROMTOOL) || echo $(PROMTOOL))"

bench-sql:
	$(GO_TEST) ./internal/api/sql -run '^$$' -bench Grouping -benchtime 21x
	$(GO_TEST) ./internal/api/sql -run '^$$' -bench TurnBesideQueries -benchtime 2000x
	$(GO_TEST) ./e2e/sql -run '^$$' -bench NodeMemory -benchtime 1x
