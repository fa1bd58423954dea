/* How the daemon's open files are divided, so that no kind of connection can take them all. */
#pragma once

#include <sys/resource.h>
#include <sys/stat.h>

/* `most`, or a quarter of the limit on open files if that is less. */
static inline int descriptors_share(int most)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur / 4 < (rlim_t)most ? (int)(files.rlim_cur / 4) : most;
}

/* It tells a socket from a later one with the same number. 0 if that is closed. */
static inline ino_t descriptor_inode(int descriptor)
{
    struct stat file;
    return fstat(descriptor, &file) == 0 ? file.st_ino : 0;
}
