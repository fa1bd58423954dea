/* Reads and checks a model's config.pbtxt, with its labels and its warm-up data. It waits for the disk. */
#pragma once

#include "daemon/repository/model.h"

/* `folder` is the model's own. `json`, unless it is NULL, stands in for config.pbtxt. With neither, the
 * result is NULL. Otherwise the caller has a reference to it, even after a failure. */
MUST_USE Status model_read(const char *folder, const char *name, const char *json, Model **out_model);

/* These two give the reason, with its remedy, why such a model cannot be served. */
MUST_USE Status model_refuse_back_end(const char *back_end);
MUST_USE Status model_refuse_bytes(const char *tensor);

/* Steps of `model_read`, in attachments.c. */
MUST_USE Status model_read_labels(Model *model, const char *folder);
MUST_USE Status model_read_warm_ups(Model *model, const char *folder);
