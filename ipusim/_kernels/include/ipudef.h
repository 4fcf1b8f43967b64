// Stands in for the SDK header of this name: the tile's vector types.
#pragma once

typedef __ipu_half2 half2;
typedef __ipu_half4 half4;
typedef __ipu_half8 half8;
typedef __ipu_float2 float2;
typedef __ipu_float4 float4;
typedef __ipu_char2 char2;
typedef __ipu_char4 char4;
typedef __ipu_uchar2 uchar2;
typedef __ipu_uchar4 uchar4;
typedef __ipu_short2 short2;
typedef __ipu_short4 short4;
typedef __ipu_ushort2 ushort2;
typedef __ipu_ushort4 ushort4;
typedef __ipu_int2 int2;
typedef __ipu_int4 int4;
typedef __ipu_uint2 uint2;
typedef __ipu_uint4 uint4;
typedef __ipu_long2 long2;
typedef __ipu_long4 long4;
typedef __ipu_longlong2 longlong2;

// A loop whose count has this type may become an rpt.
typedef unsigned short rptsize_t;
