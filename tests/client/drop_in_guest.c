// A C program that does to its threads and its children what the reference librandomx lets it do.
//
// Usage: drop_in_guest cancel|fork|wait. It prints each hash, and a process that hangs is ended by an alarm.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <randomx.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kPatienceSeconds = 120 };

static randomx_cache* cache;
static sem_t is_inside;
static volatile sig_atomic_t must_linger;
static volatile sig_atomic_t ended_child_count;
static __typeof__(posix_spawn)* real_posix_spawn;

// Keeps a thread inside the library, once, for long enough that the main thread forks meanwhile.
static void linger(void) {
  if (!must_linger) return;
  must_linger = 0;
  sem_post(&is_inside);
  usleep(200000);
}

// The library calls this to start its relay,
int posix_spawn(pid_t* process, const char* path, const posix_spawn_file_actions_t* files,
                const posix_spawnattr_t* attributes, char* const arguments[], char* const variables[]) {
  linger();
  return real_posix_spawn(process, path, files, attributes, arguments, variables);
}

// and this while it builds its first key.
int memfd_create(const char* name, unsigned flags) {
  linger();
  return (int)syscall(SYS_memfd_create, name, flags);
}

static void hash(unsigned char* digest) {
  randomx_init_cache(cache, "test key 000", 12);
  randomx_vm* const machine = randomx_create_vm(randomx_get_flags(), cache, NULL);
  randomx_calculate_hash(machine, "This is a test", 14, digest);
  randomx_destroy_vm(machine);
}

static void print(const unsigned char* digest) {
  char line[2 * RANDOMX_HASH_SIZE + 1];
  for (int i = 0; i < RANDOMX_HASH_SIZE; ++i) sprintf(line + 2 * i, "%02x", digest[i]);
  puts(line);
  fflush(stdout);
}

static void* hash_and_print(void* unused) {
  unsigned char digest[RANDOMX_HASH_SIZE];
  hash(digest);
  print(digest);
  return unused;
}

static void* hash_while_cancelled(void* digest) {
  pthread_cancel(pthread_self());
  hash(digest);
  pthread_testcancel();
  return NULL;
}

static int cancel_a_thread(void) {
  unsigned char digest[RANDOMX_HASH_SIZE] = {0};
  pthread_t thread;
  void* outcome = NULL;
  pthread_create(&thread, NULL, hash_while_cancelled, digest);
  pthread_join(thread, &outcome);
  print(digest);
  hash_and_print(NULL);
  return outcome != PTHREAD_CANCELED;
}

static pid_t hash_in_a_child(void) {
  const pid_t child = fork();
  if (child != 0) return child;
  alarm(kPatienceSeconds);
  hash_and_print(NULL);
  _exit(0);
}

static int fork_during_the_first_hash(void) {
  must_linger = 1;
  pthread_t thread;
  pthread_create(&thread, NULL, hash_and_print, NULL);
  sem_wait(&is_inside);
  int status = 1;
  waitpid(hash_in_a_child(), &status, 0);
  pthread_join(thread, NULL);
  return status != 0;
}

static void count_child(int number) { ended_child_count += number == SIGCHLD; }

static int wait_for_all_children(void) {
  signal(SIGCHLD, count_child);
  hash_and_print(NULL);
  if (ended_child_count != 0) return 1;
  const pid_t child = hash_in_a_child();
  return wait(NULL) != child || wait(NULL) != -1 || errno != ECHILD;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  alarm(kPatienceSeconds);
  real_posix_spawn = dlsym(RTLD_NEXT, "posix_spawn");
  sem_init(&is_inside, 0, 0);
  cache = randomx_alloc_cache(randomx_get_flags());
  if (strcmp(argv[1], "cancel") == 0) return cancel_a_thread();
  return strcmp(argv[1], "fork") == 0 ? fork_during_the_first_hash() : wait_for_all_children();
}
