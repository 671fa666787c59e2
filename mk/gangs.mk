.PHONY: test-gangs bench-mpi bench-gangs

# A Python that has PyTorch.
TORCH ?=

# Unmodified MPI and PyTorch programs, on hosts in network namespaces. Needs root, iproute2 and MPICH.
test-gangs: build
	$(GO_TEST) -tags chaos -count=1 -timeout 15m -v ./e2e/chaos -run '^TestGang' -mpich -torch '$(TORCH)'

bench-mpi: build
	$(GO_TEST) -tags chaos -count=1 ./e2e/chaos -run '^$$' -bench MPIExec -benchtime 21x -mpich

# SWF is a trace in the Standard Workload Format, which is not ours to ship; see docs/gangs.md.
bench-gangs:
	$(GO_TEST) ./internal/testkit/sim -count 1 -timeout 1h -run '^$$' -bench Gangs -benchtime 1x -swf '$(abspath $(SWF))'
