// Stands in for the SDK header of this name. The host does the printing.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

int printf(const char *__restrict, ...);
int puts(const char *);
int putchar(int);

#ifdef __cplusplus
}
#endif
