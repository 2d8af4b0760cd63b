/* The files of a model, in a folder or in a zip archive such as an Argos package. */
#pragma once

#include "base/view.h"
#include "format/checkpoint.h"

struct package {
    struct checkpoint *checkpoint; /* owns what is read */
    const char *path;
    void *archive;
    const char *root; /* the folder that an archive's files lie in, with its slash */
    size_t budget;    /* bytes that may still be unpacked */
};

struct package_file {
    const char *path; /* for errors */
    bool exists;
    struct text_view contents;
};

/* An archive must hold `landmark`, at its top or in a folder there. Close after a failure too. */
clinfer_status package_open(struct checkpoint *checkpoint, const char *path, const char *landmark,
                            struct package *package, clinfer_error *error);
void package_close(struct package *package);

bool package_holds(struct package *package, const char *name);
/* Where in an archive a file lies. False unless it is there, and not compressed. */
bool package_locate(struct package *package, const char *name, uint64_t *offset, uint64_t *size);
/* A file that is missing is no error. */
clinfer_status package_read(struct package *package, const char *name, struct package_file *file,
                            clinfer_error *error);
/* `*value` is of this type or, without the file, NULL. Sets `*path` unless that is NULL. */
clinfer_status package_read_json(struct package *package, const char *name, json_type type,
                                 json_t **value, const char **path, clinfer_error *error);
