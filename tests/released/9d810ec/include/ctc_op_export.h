/* Marks the functions that the library exports; everything else in it is hidden. */
#ifndef CTC_OP_EXPORT_H
#define CTC_OP_EXPORT_H

#if !defined(_WIN32)
#define CTC_OP_API __attribute__((visibility("default")))
#elif defined(CTC_OP_BUILDING)
#define CTC_OP_API __declspec(dllexport)
#else
#define CTC_OP_API __declspec(dllimport)
#endif

#endif
