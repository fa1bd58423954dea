/* Whether the C compiler and the GPU drivers work, tried as the daemon would use them. */
#include <errno.h>
#include <glob.h>
#include <grp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/cpu/job.h"
#include "backends/cpu/library.h"
#include "common/clock.h"
#include "common/file.h"
#include "daemon/doctor/examination.h"
#include "daemon/fleet/survey.h"

#define SURVEY_TIME (60 * SECOND)

/* ---- The C compiler ---- */

static Status build_and_load(Arena *arena, const PlanKernel *kernel)
{
    const Backend *backend;
    Target target;
    Bytes binary = {0};
    KernelLibrary library;
    TRY(backend_parse_target("cpu:generic", &backend, &target));
    TRY(backend->compile(arena, &target, &(KernelBatch){&kernel, 1, kernel_batch_keep, &binary}));
    TRY(library_open(binary, &library));
    library_close(&library);
    return OK;
}

void examine_compiler(Examination *examination)
{
    static const PlanKernel generated = {"void " KERNEL_SYMBOL "(void) {}", .label = "a trial"};
    static const PlanKernel hand_written = {"#include <math.h>\nvoid " KERNEL_SYMBOL "(void) {}", "a trial",
                                            .is_hand_written = true};
    Arena *arena = examination->arena;
    Words command = {0};
    Status failure = job_command(arena, "", &command);
    if (!failure)
        failure = build_and_load(arena, &generated);
    if (failure) {
        examination_fail(examination, "compiler", failure,
                         "apt install gcc, or set CC; it must be able to write in TMPDIR, or else in /tmp");
        return;
    }
    examination_add(examination, "compiler", FINDING_OK,
                    arena_format(arena, "%s builds a kernel, and it loads", command.items[0]), "");
    failure = build_and_load(arena, &hand_written);
    if (failure)
        examination_add(examination, "compiler", FINDING_NOTE,
                        "hand-written kernels cannot be built, for want of the C library's headers",
                        "apt install libc6-dev");
    status_free(failure);
}

/* ---- Drivers ---- */

static void examine_device_file(Examination *examination, const char *path)
{
    struct stat about;
    if (stat(path, &about) != 0 || access(path, R_OK | W_OK) == 0)
        return;
    Arena *arena = examination->arena;
    Status failure = status_from_errno(errno, "user %s cannot open %s", examination->user, path);
    const struct group *group = about.st_gid ? getgrgid(about.st_gid) : NULL;
    examination_add(examination, "permissions", FINDING_NOTE, status_message(failure),
                    group ? arena_format(arena, "to use that card: usermod -aG %s %s, and restart the daemon",
                                         group->gr_name, examination->user)
                          : "to use that card, give the file a group in a udev rule, and put the user in it");
    status_free(failure);
}

static void examine_device_files(Examination *examination)
{
    glob_t found = {0};
    glob("/dev/{nvidiactl,nvidia-uvm,nvidia[0-9]*,kfd,dri/renderD*}", GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        examine_device_file(examination, found.gl_pathv[i]);
    globfree(&found);
}

static bool has_nvidia_module(void)
{
    return access("/proc/driver/nvidia/version", F_OK) == 0;
}

/* Loading NVRTC takes no card and no driver. */
static Status check_toolchain(const DeviceInfo *card)
{
    Hash identity;
    return strcmp(card->backend, "cuda")
               ? OK
               : backend_find(card->backend)->identify_toolchain(&card->target, &identity);
}

static void examine_cards(Examination *examination, const Survey *survey)
{
    FOR_EACH (card, survey->cards) {
        Status failure = status_context(check_toolchain(card), "%s", card->description);
        if (failure)
            examination_fail(
                examination, survey->backend, failure,
                "install NVRTC from CUDA 12 or 13, and set CUDA_HOME if it is not in /usr/local/cuda");
        else
            examination_add(examination, survey->backend, FINDING_OK,
                            arena_format(examination->arena, "the driver lists %s", card->description), "");
    }
}

/* Having no GPU is no fault. */
static void examine_survey(Examination *examination, Survey *survey)
{
    survey_finish(examination->arena, survey, SURVEY_TIME);
    if (!survey->failure) {
        examine_cards(examination, survey);
    } else if (strcmp(survey->backend, "cuda") == 0 && has_nvidia_module()) {
        examination_fail(examination, survey->backend, survey->failure,
                         access("/dev/nvidia-uvm", F_OK) == 0
                             ? "make `nvidia-smi` work for that user, and restart the daemon"
                             : "run `nvidia-modprobe -u -c 0` as root, and restart the daemon");
    } else {
        examination_add(examination, survey->backend, FINDING_NOTE, status_message(survey->failure), "");
        status_free(survey->failure);
    }
}

void examine_drivers(Examination *examination)
{
    Survey surveys[] = {survey_start("cuda"), survey_start("opencl")};
    for (int i = 0; i < COUNT_OF(surveys); i++)
        examine_survey(examination, &surveys[i]);
    examine_device_files(examination);
}
