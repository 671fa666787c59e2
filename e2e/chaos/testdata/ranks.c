// ranks abort: rank 1 calls MPI_Abort with 7 while the others wait for it.
// ranks FILE:  all say that they are up, wait for the file, and then add up their numbers.
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "abort") == 0) {
        if (rank == 1) MPI_Abort(MPI_COMM_WORLD, 7);
        pause();
    }
    puts("up");
    fflush(stdout);
    while (access(argv[1], F_OK) != 0) usleep(20000);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    printf("%d\n", sum);
    return 0;
}
