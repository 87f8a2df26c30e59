// The types that the tools take.

import { z } from "zod";

export const OrderId = z
  .string()
  .regex(/^[A-Z]-\d{4}$/)
  .describe("The number on the receipt");
export const Status = z.enum(["open", "shipped"]);
export const Day = z.iso.date().transform((text) => new Date(text));
export const Address = z.object({
  street: z.string(),
  city: z.string(),
  postcode: z.string().nullable(),
});
