// ranks abort: rank 1 calls MPI_Abort with 7 while the others wait for it.
// ranks FILE:  all say that they are up, wait for the file, and then add up their numbers.
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strcmp(argv[1], "abort") == 0) {
        if (rank == 1) MPI_Abort(MPI_COMM_WORLD, 7);
        pause();
    }
    puts("up");
    fflush(stdout);
    while (access(argv[1], F_OK) != 0) usleep(20000);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    // Over TCP, MPICH 4.0 can hang if a rank begins MPI_Finalize while another is in an earlier call.
    char done[4096];
    snprintf(done, sizeof done, "%s.%d", argv[1], rank);
    fclose(fopen(done, "w"));
    for (int other = 0; other < size; other++) {
        snprintf(done, sizeof done, "%s.%d", argv[1], other);
        while (access(done, F_OK) != 0) usleep(1000);
    }
    MPI_Finalize();
    printf("%d\n", sum);
    return 0;
}
