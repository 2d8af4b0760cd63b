IMAGE_READER = cli/image/image.c cli/image/image.h cli/image/jpeg.c cli/image/png.c
clinfer_SOURCES += $(IMAGE_READER)
